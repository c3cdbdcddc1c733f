# The package pixeltrack_engine. Its wheel is what the component `python` installs.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package pixeltrack_engine)
nanobind_add_module(pixeltrack_python NOMINSIZE PROTECT_STACK NB_SUPPRESS_WARNINGS
  arrays.cpp engine.cpp event_stream.cpp hit_files.cpp module.cpp result_columns.cpp simulation.cpp)
target_link_libraries(pixeltrack_python PRIVATE pixeltrack_catalogue pixeltrack_data_sets)
# An RPATH also serves the libraries' own dependencies, which a RUNPATH does not.
target_link_options(pixeltrack_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--disable-new-dtags)
set_target_properties(pixeltrack_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/libs
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
add_dependencies(pixeltrack_python pixeltrack_modules)
# nanobind's own sources are compiled here too, and are not written to our warnings.
get_directory_property(targets BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM targets pixeltrack_python)
target_compile_options(${targets} PRIVATE -w)

set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS pixeltrack_python DESTINATION ${package} ${in_wheel})
install(FILES ${package}/__init__.py DESTINATION ${package} ${in_wheel})
# The engine looks for its back ends in a folder `pixeltrack` beside it.
file(MAKE_DIRECTORY ${PIXELTRACK_MODULE_DIR})
install(DIRECTORY ${PIXELTRACK_MODULE_DIR} DESTINATION ${package} ${in_wheel} PATTERN bounds EXCLUDE)
install(CODE "set(module \"$<TARGET_FILE:pixeltrack_python>\")" ${in_wheel})
install(SCRIPT CopyLibraries.cmake ${in_wheel})
