# The CUDA architectures of a build that names none: those of the GPUs that are present, each with
# PTX for later ones. A GPU that is newer than nvcc gets the PTX of the last one that nvcc knows.
function(tensorkem_default_architectures result nvcc)
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  list(SORT known COMPARE NATURAL)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE gpus ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" gpus "${gpus}")
  string(REPLACE "." "" gpus "${gpus}")
  list(FILTER gpus INCLUDE REGEX "^(75|[89].|...)$")

  set(chosen)
  foreach(gpu IN LISTS gpus)
    foreach(each IN LISTS known)
      if(each EQUAL gpu)
        set(best ${each})
      elseif(each LESS gpu)
        set(best ${each}-virtual)
      endif()
    endforeach()
    list(APPEND chosen ${best})
  endforeach()
  list(REMOVE_DUPLICATES chosen)

  # With no GPU the build is for other machines. The code for 8.0 runs on 8.6 and 8.9 too.
  if(NOT chosen)
    set(chosen 75-real 80-real 90)
    if(120 IN_LIST known)
      list(APPEND chosen 120)
    endif()
  endif()
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()
