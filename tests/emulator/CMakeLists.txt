# A twin of the library in which the kernels run on the CPU. The sources of the CUDA back end are
# compiled as C++, against the headers in include/.

add_library(tensorkem_emulator OBJECT
  driver.cpp fiber.cpp memory.cpp runtime.cpp scheduler.cpp streams.cpp tensor_cores.cpp)
target_include_directories(tensorkem_emulator BEFORE PUBLIC include)
target_link_libraries(tensorkem_emulator PUBLIC tensorkem_options)
# A jump would otherwise unwind a shadow stack.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(fiber.cpp PROPERTIES COMPILE_OPTIONS -fcf-protection=none)
endif()

# Each kernel source is included from a file of its own, so that nvcc can still have the original.
foreach(source IN LISTS TENSORKEM_CUDA_SOURCES)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src ${source})
  string(REPLACE "/" "_" stub ${name}.cpp)
  file(CONFIGURE OUTPUT ${stub} CONTENT "#include \"${name}\"\n")
  list(APPEND kernels ${CMAKE_CURRENT_BINARY_DIR}/${stub})
endforeach()
add_library(tensorkem_emulated_kernels OBJECT ${kernels})
target_include_directories(tensorkem_emulated_kernels BEFORE PRIVATE include)
target_link_libraries(tensorkem_emulated_kernels PRIVATE tensorkem_options)
target_compile_definitions(tensorkem_emulated_kernels PRIVATE
  TENSORKEM_CUDA_ARCHITECTURES="emulated")
set(kernel_options
  -O1 -fno-strict-aliasing -Wno-unknown-pragmas
  $<$<CXX_COMPILER_ID:Clang>:-fconstexpr-steps=100000000 -Wno-pass-failed>)
target_compile_options(tensorkem_emulated_kernels PRIVATE ${kernel_options})

set(host tensorkem_host)
if(NOT TARGET tensorkem_cuda)
  set(host tensorkem_emulated_host)
  tensorkem_host_objects(${host} ON)
endif()
tensorkem_shared_library(tensorkem_emulated ${host} tensorkem_emulated_kernels tensorkem_emulator)
set(emulated_host ${host} PARENT_SCOPE)

# These reach into the emulator, so they link the library's parts.
tensorkem_test_objects(gpu_cases ../abi/gpu_faults_test.cpp ../abi/neighbours_test.cpp)
target_include_directories(gpu_cases PRIVATE include)
tensorkem_test(gpu_faults_test gpu_cases $<TARGET_OBJECTS:${host}> ${TENSORKEM_CPU_OBJECTS})
target_link_libraries(gpu_faults_test PRIVATE tensorkem_emulated_kernels tensorkem_emulator)

tensorkem_test(sliced_hash_test tensorkem_emulator sliced_hash_test.cpp $<TARGET_OBJECTS:${host}>
               ${TENSORKEM_CPU_OBJECTS})
target_link_libraries(sliced_hash_test PRIVATE tensorkem_emulated_kernels)
target_compile_options(sliced_hash_test PRIVATE ${kernel_options})

tensorkem_test(kernel_arithmetic_test tensorkem_emulator arithmetic_test.cpp
               ${PROJECT_SOURCE_DIR}/src/primitives/x25519/base_table.cpp)
target_compile_options(kernel_arithmetic_test PRIVATE ${kernel_options})
