find_package(Eigen3 CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)

add_compile_options(${PIXELTRACK_NOT_FUZZED})

pixeltrack_library(simulation
  SOURCES generator.cpp hit_simulator.cpp matter.cpp navigator.cpp nominal_detector.cpp random.cpp raw_encoder.cpp
          sensors.cpp simulator.cpp transport.cpp truth_tables.cpp
  USES pixeltrack_formats)
target_link_libraries(pixeltrack_simulation PRIVATE Eigen3::Eigen)
# g++ takes an included source for a header, and warns of its private types.
target_compile_options(pixeltrack_simulation PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_compile_options(pixeltrack_simulation PRIVATE ${PIXELTRACK_LIGHTER_CHECKS})

pixeltrack_library(data_sets SOURCES data_sets.cpp USES pixeltrack_simulation pixeltrack_backends TBB::tbb)

if(PIXELTRACK_PROGRAMS)
  pixeltrack_program(sim SOURCES main.cpp USES pixeltrack_data_sets pixeltrack_program)
endif()
