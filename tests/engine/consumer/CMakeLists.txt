# A project of its own. It uses the installed library, or else builds that from the git repository PIXELTRACK_URL.
cmake_minimum_required(VERSION 3.25)
project(count_tracks CXX)

if(PIXELTRACK_URL)
  include(FetchContent)
  FetchContent_Declare(pixeltrack GIT_REPOSITORY ${PIXELTRACK_URL} GIT_TAG ${PIXELTRACK_TAG})
  FetchContent_MakeAvailable(pixeltrack)
else()
  find_package(pixeltrack REQUIRED)
endif()
add_executable(count_tracks count_tracks.cpp)
target_link_libraries(count_tracks PRIVATE pixeltrack::pixeltrack)
