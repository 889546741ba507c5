cmake_minimum_required(VERSION 3.25)
project(on_stream LANGUAGES CUDA)

find_package(tensorkem 0.1 REQUIRED)
add_executable(on_stream on_stream.cu)
target_compile_options(on_stream PRIVATE -std=c++20)  # CUDA_STANDARD 20 needs CMake 3.25.2.
target_link_libraries(on_stream PRIVATE tensorkem::tensorkem)
