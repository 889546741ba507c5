cmake_minimum_required(VERSION 3.25)
project(exchange LANGUAGES C)

find_package(tensorkem 0.1 REQUIRED)
add_executable(exchange exchange.c)
set_target_properties(exchange PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(exchange PRIVATE tensorkem::tensorkem)
