# A project of its own, which a test builds against the installed libraries.
cmake_minimum_required(VERSION 3.25)
project(send_events CXX)

find_package(pixeltrack REQUIRED)
add_executable(send_events send_events.cpp)
target_link_libraries(send_events PRIVATE pixeltrack::client)
