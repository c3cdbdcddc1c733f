find_package(Eigen3 CONFIG REQUIRED)

pixeltrack_library(reference
  SOURCES cuts.cpp fit.cpp grades.cpp hits.cpp link_steps.cpp ntuplets.cpp ranking.cpp score.cpp unpack.cpp
          vertices.cpp)
target_link_libraries(pixeltrack_reference PRIVATE Eigen3::Eigen)
# It is no part of the product, and under the sanitizers it would take most of the conformance suite's time.
target_compile_options(pixeltrack_reference PRIVATE -fno-sanitize=all)
