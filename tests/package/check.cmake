# Installs the build, then builds and runs a user's project against it. Also configures that project with Kiln as a
# subdirectory, which is what FetchContent does.
set(work ${BUILD}/package_test)
file(REMOVE_RECURSE ${work})

function(must)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(configure ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -DBACKEND=${BACKEND} -DCMAKE_CXX_COMPILER=${COMPILER}
              -DCMAKE_CXX_FLAGS=${FLAGS} -G Ninja)
must(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/prefix)
must(${work}/prefix/bin/kiln --version)
must(${configure} -B ${work}/installed -Dkiln_ROOT=${work}/prefix)
must(${CMAKE_COMMAND} --build ${work}/installed --target user)
must(${work}/installed/user)

string(TOUPPER ${BACKEND} capitals)
must(${configure} -B ${work}/subdirectory -DKILN_SOURCE=${CMAKE_CURRENT_LIST_DIR}/../.. -DKILN_WITH_LIBTORCH=OFF
     -DKILN_WITH_CPU=OFF -DKILN_WITH_${capitals}=ON)
must(${CMAKE_COMMAND} --build ${work}/subdirectory --target CMakeFiles/user.dir/user.cpp.o)
