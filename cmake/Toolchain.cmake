# Compiler settings for every target of the project.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# -O3 builds more slowly and runs no faster: the hot loops are vectorised by hand.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(PIXELTRACK_CCACHE ccache)
if(PIXELTRACK_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${PIXELTRACK_CCACHE})
endif()

# Without contraction every operation rounds once, as written, so all instruction sets give the same bits.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-Wall;-Wextra;-Wshadow>")
if(PIXELTRACK_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()

if(PIXELTRACK_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${PIXELTRACK_SANITIZE};-fno-sanitize-recover=all;-fno-omit-frame-pointer>")
  add_link_options(-fsanitize=${PIXELTRACK_SANITIZE})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # These flags are for the tests, and for code that is inlined many levels deep. Checking each reference there would
  # take minutes to compile, and ASan sees a bad reference anyway.
  set(PIXELTRACK_LIGHTER_CHECKS -fno-sanitize=null,object-size,pointer-overflow,vptr)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # Instrument all code for libFuzzer, so that the same libraries serve the fuzz targets.
    set(PIXELTRACK_FUZZERS ON)
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fsanitize=fuzzer-no-link>)
    list(APPEND PIXELTRACK_LIGHTER_CHECKS -fno-sanitize-coverage=trace-cmp)
    # This flag is for code that no fuzz target tests, which the instrumentation would make several times as slow.
    set(PIXELTRACK_NOT_FUZZED -fno-sanitize=fuzzer-no-link)
  endif()
endif()
