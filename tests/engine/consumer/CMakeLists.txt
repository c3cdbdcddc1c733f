# A project of its own, which a test builds against the installed library.
cmake_minimum_required(VERSION 3.25)
project(count_tracks CXX)

find_package(pixeltrack REQUIRED)
add_executable(count_tracks count_tracks.cpp)
target_link_libraries(count_tracks PRIVATE pixeltrack::pixeltrack)
