# Compiles the CUDA back end as tensorkem_cuda, if it is wanted and nvcc is there.

file(GLOB_RECURSE TENSORKEM_CUDA_SOURCES CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cu)

if(NOT TENSORKEM_CUDA)
  message(STATUS "TENSORKEM_CUDA is off: building the CPU back end alone")
  return()
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  set(advice "For the GPU, put nvcc on PATH or in CUDACXX and build again.")
  if(NOT TENSORKEM_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "nvcc was not found. ${advice}")
  endif()
  message(WARNING "nvcc was not found: building the CPU back end alone. ${advice}")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  include(${CMAKE_CURRENT_LIST_DIR}/architectures.cmake)
  tensorkem_default_architectures(chosen ${CMAKE_CUDA_COMPILER})
  set(CMAKE_CUDA_ARCHITECTURES ${chosen} CACHE STRING "CUDA architectures")
endif()

enable_language(CUDA)
unset(CMAKE_CUDA_STANDARD_DEFAULT)
find_package(CUDAToolkit 12 REQUIRED)
message(STATUS "Building the CUDA back end for ${CMAKE_CUDA_ARCHITECTURES}")

add_library(tensorkem_cuda OBJECT ${TENSORKEM_CUDA_SOURCES})
set_target_properties(tensorkem_cuda PROPERTIES CUDA_VISIBILITY_PRESET hidden)
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
target_compile_definitions(tensorkem_cuda PRIVATE TENSORKEM_CUDA_ARCHITECTURES="${architectures}")
# CMake 3.25.1 does not know the flag for C++20.
target_compile_options(tensorkem_cuda PRIVATE -std=c++20 --expt-relaxed-constexpr)
# The static runtime looks for the driver only when it is first called.
target_link_libraries(tensorkem_cuda PRIVATE tensorkem_options PUBLIC CUDA::cudart_static ${CMAKE_DL_LIBS})
