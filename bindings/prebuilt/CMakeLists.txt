# Packs the wheel from a build of the whole project, which PIXELTRACK_BUILD names. See ../pyproject.toml.
cmake_minimum_required(VERSION 3.25)
project(pixeltrack_prebuilt NONE)

set(module ${PIXELTRACK_BUILD}/bindings/pixeltrack_engine/_native.${SKBUILD_SOABI}.so)
if(NOT IS_ABSOLUTE ${module} OR NOT EXISTS ${module})
  message(FATAL_ERROR "There is no ${module}. PIXELTRACK_BUILD must be the absolute path of a finished build "
                      "with -DPIXELTRACK_PYTHON=ON, for this version of Python.")
endif()
install(SCRIPT ${PIXELTRACK_BUILD}/bindings/cmake_install.cmake COMPONENT python)
