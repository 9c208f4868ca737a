cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)

find_package(cutile 999 QUIET)
if(cutile_FOUND)
  message(FATAL_ERROR "a later version was asked for")
endif()
find_package(cutile 0.1 REQUIRED)

add_executable(consumer-c consumer.c)
add_executable(consumer-cpp consumer.cpp)
target_link_libraries(consumer-c cutile::cutile)
target_link_libraries(consumer-cpp cutile::cutile)

add_custom_command(OUTPUT twice.cutile DEPENDS twice.tile
                   COMMAND cutile::command build ${CMAKE_SOURCE_DIR}/twice.tile -o twice.cutile)
add_executable(loader loader.c twice.cutile)
target_link_libraries(loader cutile::rt)
