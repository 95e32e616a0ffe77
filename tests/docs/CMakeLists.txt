# The test `docs.PAGE` runs the code blocks of one page, in order, in one scratch folder. "Code in the manual" in
# docs/contributing.md has the conventions.
include(fences.cmake)
list(GET KILN_BACKENDS -1 backend)

# Leaves the file alone if it is unchanged, so that configuring again compiles nothing.
function(write_if_changed path content)
  file(CONFIGURE OUTPUT ${path} CONTENT "@content@" @ONLY)
endfunction()

# Adds the executable `target`, unless `source` includes a library that this build lacks.
function(add_page_program target source)
  set(libraries kiln::onnx kiln::pt2 kiln::tasks)
  foreach(header train/mpi libtorch realtime)
    cmake_path(GET header FILENAME library)
    if(source MATCHES "#include <kiln/${header}.hpp>")
      if(NOT TARGET kiln::${library})
        return()
      endif()
      list(APPEND libraries kiln::${library})
    endif()
  endforeach()

  # The manual is written for Cpu.
  string(REPLACE "kiln::" "" type ${KILN_TYPE_OF_${backend}})
  string(REPLACE "<kiln/cpu.hpp>" "<kiln/${backend}.hpp>" source "${source}")
  string(REGEX REPLACE "([^A-Za-z0-9_])Cpu([^A-Za-z0-9_])" "\\1${type}\\2" source "${source}")

  write_if_changed(${target}.cpp "${source}")
  add_executable(${target} ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  kiln_use_backend(${target} ${backend})
  target_link_libraries(${target} PRIVATE ${libraries})
  target_compile_options(${target} PRIVATE -O0)
endfunction()

# Each block that runs becomes a file `steps/PAGE/LINE.KIND`, and its expected output `LINE.txt`.
function(add_page_test page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  cmake_path(GET page STEM name)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/steps/${name})
  file(REMOVE_RECURSE ${folder})
  set(steps "")
  set(source "")
  set(program_count 0)
  set(printing_line "")

  read_fences(${page})
  foreach(line IN LISTS fence_lines)
    set(word "${fence_${line}_word}")
    set(body "${fence_${line}_body}")
    if(word STREQUAL "text" AND printing_line AND fence_${line}_is_adjacent)
      file(WRITE ${folder}/${printing_line}.txt "${body}")
    endif()
    set(printing_line "")

    if(word STREQUAL "cpp")
      math(EXPR first_line "${line} + 1")
      string(APPEND source "#line ${first_line} \"${page}\"\n${body}")
      if(body MATCHES "int main *\\(")
        math(EXPR program_count "${program_count} + 1")
        set(target docs.${name}.${program_count})
        add_page_program(${target} "${source}")
        if(TARGET ${target})
          file(GENERATE OUTPUT ${folder}/${line}.program CONTENT $<TARGET_FILE:${target}>)
          list(APPEND steps ${line}.program)
          set(printing_line ${line})
        endif()
        set(source "")
      endif()
    elseif(word STREQUAL "c++")
      math(EXPR first_line "${line} + 1")
      math(EXPR program_count "${program_count} + 1")
      add_page_program(docs.${name}.${program_count} "#line ${first_line} \"${page}\"\n${body}")
    elseif(word STREQUAL "sh")
      if(KILN_WITH_MPI OR NOT body MATCHES "mpirun")
        file(WRITE ${folder}/${line}.sh "${body}")
        list(APPEND steps ${line}.sh)
        set(printing_line ${line})
      endif()
    elseif(word MATCHES "^(json|cmake)$")
      file(WRITE ${folder}/${line}.${word} "${body}")
      list(APPEND steps ${line}.${word})
    elseif(NOT word MATCHES "^(text|bash|python|c|fortran)$")
      message(FATAL_ERROR "${page}:${line}: the fence says '${word}', which docs/contributing.md does not list")
    endif()
  endforeach()

  if(NOT source STREQUAL "")
    message(FATAL_ERROR "${page}: the last cpp block has no `int main`, so nothing would compile it")
  endif()
  if(NOT steps)
    return()
  endif()

  add_test(NAME docs.${name} COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DFOLDER=${folder} "-DSTEPS=${steps}"
           -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch/${name} -DPREFIX=${prefix} -DBACKEND=${backend}
           -DCOMPILER=${CMAKE_CXX_COMPILER} "-DGENERATOR=${CMAKE_GENERATOR}"
           -P ${CMAKE_CURRENT_SOURCE_DIR}/run_page.cmake)
  set_tests_properties(docs.${name} PROPERTIES
    ENVIRONMENT "${environment}" ENVIRONMENT_MODIFICATION "${search_path}" TIMEOUT 600)
  if(steps MATCHES "\\.cmake")
    set_tests_properties(docs.${name} PROPERTIES FIXTURES_REQUIRED docs_package)
  endif()
endfunction()

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME docs.install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
set_tests_properties(docs.install PROPERTIES FIXTURES_SETUP docs_package)

# Open MPI refuses to run as root, as in a container, or on fewer cores than ranks.
set(environment OMP_WAIT_POLICY=passive OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
set(search_path PATH=path_list_prepend:$<TARGET_FILE_DIR:kiln>)
if(KILN_WITH_MPI)
  cmake_path(GET MPIEXEC_EXECUTABLE PARENT_PATH launcher_folder)
  list(PREPEND search_path PATH=path_list_prepend:${launcher_folder})
endif()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  add_page_test(${page})
endforeach()
