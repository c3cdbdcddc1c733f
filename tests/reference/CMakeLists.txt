find_package(Eigen3 CONFIG REQUIRED)

pixeltrack_library(reference SOURCES fit.cpp hits.cpp ntuplets.cpp vertices.cpp)
target_link_libraries(pixeltrack_reference PRIVATE Eigen3::Eigen)
