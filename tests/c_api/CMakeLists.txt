set(files ${CMAKE_CURRENT_SOURCE_DIR}/../files)
include(../docs/fences.cmake)

# The manual's two programs, which train the model.pt2 in their folder.
set(page ${PROJECT_SOURCE_DIR}/docs/c-interface.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
read_fences(${page})
foreach(line IN LISTS fence_lines)
  if(fence_${line}_word MATCHES "^(c|fortran)$")
    string(REPLACE fortran f90 suffix ${fence_${line}_word})
    file(CONFIGURE OUTPUT example.${suffix} CONTENT "@fence_${line}_body@" @ONLY)
  endif()
endforeach()
configure_file(${files}/pt2/surrogate.pt2 model.pt2 COPYONLY)

add_executable(c_api.c calls.c)
add_executable(c_api.example ${CMAKE_CURRENT_BINARY_DIR}/example.c)
foreach(program c_api.c c_api.example)
  set_target_properties(${program} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_link_libraries(${program} PRIVATE kiln::c)
  add_test(NAME ${program} COMMAND ${program} ${files}/pt2)
endforeach()

if(KILN_STATIC AND NOT KILN_WITH_FORMATS)
  add_test(NAME c_api.size COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/size.sh ${CMAKE_STRIP} $<TARGET_FILE:c_api.example>)
elseif(NOT KILN_STATIC AND KILN_BUILD_APPS)
  # Fortran takes the installed library, as a user would.
  set(prefix ${PROJECT_BINARY_DIR}/tests/docs/prefix)
  add_test(NAME c_api.fortran COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fortran.sh ${prefix} ${files}/pt2)
  add_test(NAME c_api.python COMMAND sh -c "\"\${PYTHON:-python3}\" -B \"$@\"" sh
           ${CMAKE_CURRENT_SOURCE_DIR}/calls.py $<TARGET_FILE:kiln_c> ${files})
  add_test(NAME c_api.symbols COMMAND sh -c "! \"$1\" --dynamic --defined-only \"$2\" | grep -v ' T kiln_'" sh
           ${CMAKE_NM} $<TARGET_FILE:kiln_c>)
  set_tests_properties(c_api.fortran PROPERTIES FIXTURES_REQUIRED docs_package)
endif()
