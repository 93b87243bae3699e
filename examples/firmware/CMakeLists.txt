cmake_minimum_required(VERSION 3.21)
project(firmware C)

# The folder that `kan2c compile` wrote.
add_subdirectory("${CMAKE_BINARY_DIR}/../${MODEL}" model_objects)
target_compile_definitions(kan2c_${MODEL} PRIVATE $<UPPER_CASE:${MODEL}>_TABLE_SECTION=".model")

add_executable(${APP} ${APP}.c startup.c)
target_include_directories(${APP} PRIVATE "${CMAKE_BINARY_DIR}")
target_link_libraries(${APP} PRIVATE kan2c::${MODEL})
target_link_options(${APP} PRIVATE "-T${CMAKE_SOURCE_DIR}/mps2.ld" -nostartfiles
                    --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections,--print-memory-usage)
