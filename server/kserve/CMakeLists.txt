# Without gRPC. grpc/kserve_service.cpp, which needs it, is part of pixeltrack_server.
pixeltrack_library(kserve
  SOURCES decode.cpp encode.cpp models.cpp tensors.cpp
  USES pixeltrack_inference_messages)
set_target_properties(pixeltrack_kserve PROPERTIES UNITY_BUILD ON)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/deploy/models DESTINATION ${CMAKE_INSTALL_DATADIR}/pixeltrack)
