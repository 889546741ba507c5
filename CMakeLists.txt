cmake_minimum_required(VERSION 3.25)
project(tensorkem VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "Post-quantum key encapsulation in bulk")

set(TENSORKEM_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if nvcc is found")
option(TENSORKEM_AVX512 "On x86-64, build the stages for AVX-512 too" ON)
option(TENSORKEM_TESTS "Build the C++ tests and the SIMT emulator" OFF)
option(TENSORKEM_PYTHON "Build the Python package, to be imported from <build>/python" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

# What every part of the library is compiled with.
add_library(tensorkem_options INTERFACE)
target_include_directories(tensorkem_options INTERFACE include src)
target_compile_options(tensorkem_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wshadow -Wno-missing-field-initializers>)
target_link_libraries(tensorkem_options INTERFACE Threads::Threads)

include(cmake/cpu.cmake)
include(cmake/cuda.cmake)
include(cmake/library.cmake)
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(SKBUILD OR TENSORKEM_PYTHON)
  add_subdirectory(python)
endif()
if(TENSORKEM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
