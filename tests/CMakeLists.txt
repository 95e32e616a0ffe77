find_package(OpenMP REQUIRED COMPONENTS CXX)
add_library(test_main OBJECT backends/main.cpp)
target_link_libraries(test_main PUBLIC Catch2::Catch2 OpenMP::OpenMP_CXX)

foreach(backend IN LISTS KILN_BACKENDS)
  kiln_add_conformance_suite(${backend} TYPE ${KILN_TYPE_OF_${backend}} HEADER kiln/${backend}.hpp LINK kiln::${backend} test_main)
  file(GLOB sources CONFIGURE_DEPENDS backends/${backend}/*.cpp backends/each/*.cpp)
  add_executable(test.${backend} ${sources})
  kiln_use_backend(test.${backend} ${backend})
  target_include_directories(test.${backend} PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  target_compile_definitions(test.${backend} PRIVATE KILN_TESTS_${backend})
  target_link_libraries(test.${backend} PRIVATE test_main)
  list(APPEND programs test.${backend})
  if(LINUX) # It reads the peak of memory from /proc.
    add_test(NAME test.${backend}.large COMMAND test.${backend} [large])
  endif()

  # Settings under which OpenMP grants fewer threads than were asked for.
  set(nested KILN_TEST_IN_PARALLEL=1)
  set(limited OMP_THREAD_LIMIT=1 OMP_NUM_THREADS=2)
  set(dynamic OMP_DYNAMIC=true OMP_NUM_THREADS=5)
  foreach(setting nested limited dynamic)
    add_test(NAME conformance.${backend}.${setting} COMMAND conformance.${backend} --rng-seed 3)
    add_test(NAME sweep.${backend}.${setting} COMMAND test.${backend} [sweep],[threads] --rng-seed 3)
    set_tests_properties(conformance.${backend}.${setting} sweep.${backend}.${setting} PROPERTIES
      ENVIRONMENT "${${setting}}")
  endforeach()
endforeach()

if(KILN_WITH_LIBTORCH)
  # oneDNN has other kernels for each instruction set. One that the processor lacks stands for the best that it has.
  foreach(isa SSE41 AVX AVX2 AVX512_CORE)
    add_test(NAME sweep.libtorch.${isa} COMMAND test.libtorch [sweep] --rng-seed 4)
    set_tests_properties(sweep.libtorch.${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
  endforeach()

  # Its tests use LibTorch's own layers and optimizers as the oracle.
  target_link_libraries(test.libtorch PRIVATE torch)
  set_source_files_properties(backends/libtorch/oracle.cpp backends/libtorch/sequence_oracle.cpp
    backends/libtorch/functions.cpp backends/libtorch/dlpack.cpp backends/libtorch/stays_on_device.cpp
    backends/libtorch/scientific.cpp backends/libtorch/subscripts.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  if(KILN_WITH_CPU)
    target_link_libraries(test.libtorch PRIVATE kiln::cpu)
    target_compile_definitions(test.libtorch PRIVATE KILN_ALSO_CPU)
  endif()
endif()

if(KILN_WITH_CPU)
  add_test(NAME serving.cpu COMMAND test.cpu [serving])
  add_test(NAME sweep.cpu COMMAND test.cpu [sweep] --rng-seed 4)
  foreach(kernels avx512 amx)
    add_test(NAME sweep.cpu.bf16_${kernels} COMMAND test.cpu [sweep],[autocast] --rng-seed 5)
    set_tests_properties(sweep.cpu.bf16_${kernels} PROPERTIES ENVIRONMENT KILN_CPU_BF16=${kernels} SKIP_RETURN_CODE 77)
  endforeach()

  # It replaces malloc, as a sanitizer does, and traps system calls, which an emulator needs for itself.
  if(KILN_WITH_ONNX AND KILN_WITH_FORMATS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND NOT CMAKE_CROSSCOMPILING)
    file(GLOB sources CONFIGURE_DEPENDS realtime/*.cpp)
    add_executable(test.realtime ${sources})
    kiln_use_backend(test.realtime cpu)
    target_link_libraries(test.realtime PRIVATE kiln::realtime kiln::onnx kiln::pretrained ${CMAKE_DL_LIBS})
    target_include_directories(test.realtime PRIVATE ${PROJECT_SOURCE_DIR}/core/addons/pretrained/src)
    list(APPEND programs test.realtime)
  endif()

  # The same tests with each conv method, and with each instruction set. One that the processor lacks is skipped,
  # which needs --abort to end the run before its error meets a thread that cannot pass it on.
  foreach(setting CONV=direct CONV=winograd TARGET=SSE2 TARGET=SSE4 TARGET=AVX2 TARGET=AVX3)
    string(REGEX REPLACE ".*=" "" name ${setting})
    set(cases "")
    if(setting MATCHES "^CONV")
      set(cases "[conv]")
    endif()
    add_test(NAME conformance.cpu.${name} COMMAND conformance.cpu --rng-seed 2 ${cases})
    add_test(NAME test.cpu.${name} COMMAND test.cpu --rng-seed 2 --abort)
    set_tests_properties(conformance.cpu.${name} test.cpu.${name} PROPERTIES
      ENVIRONMENT KILN_CPU_${setting} SKIP_REGULAR_EXPRESSION "processor[ \n]+has[ \n]+only")
  endforeach()
endif()

list(GET KILN_BACKENDS -1 backend)
if(KILN_WITH_IMAGES AND KILN_WITH_ONNX AND KILN_WITH_PT2)
  file(GLOB sources CONFIGURE_DEPENDS parsers/*.cpp)
  add_executable(test.parsers ${sources})
  kiln_use_backend(test.parsers ${backend})
  target_link_libraries(test.parsers PRIVATE kiln::image kiln::text kiln::zip kiln::pt2 kiln::onnx ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
  list(APPEND programs test.parsers)
endif()

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp autodiff/*.cpp)
add_executable(test.core ${sources})
kiln_use_backend(test.core ${backend})
list(APPEND programs test.core)
add_test(NAME test.pool COMMAND test.core [pool] --order decl)

if(KILN_WITH_PT2)
  file(GLOB sources CONFIGURE_DEPENDS pt2/*.cpp)
  add_executable(test.pt2 ${sources})
  kiln_use_backend(test.pt2 ${backend})
  target_link_libraries(test.pt2 PRIVATE kiln::pt2 kiln::zip)
  list(APPEND programs test.pt2)
endif()

if(TARGET kiln::c)
  add_subdirectory(c_api)
endif()

if(KILN_BUILD_APPS)
  file(GLOB sources CONFIGURE_DEPENDS data/*.cpp apps/*.cpp)
  add_executable(test.library ${sources})
  kiln_use_backend(test.library ${backend})
  target_link_libraries(test.library PRIVATE kiln::tasks)
  list(JOIN KILN_BACKENDS [[","]] names)
  target_compile_definitions(test.library PRIVATE KILN_PROGRAM="$<TARGET_FILE:kiln>" KILN_BACKEND_NAMES="${names}")
  set_source_files_properties(apps/program.cpp apps/program_tables.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  add_dependencies(test.library kiln)
  list(APPEND programs test.library)

  foreach(folder text weights models tasks onnx)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    add_executable(test.${folder} ${sources})
    kiln_use_backend(test.${folder} ${backend})
    target_link_libraries(test.${folder} PRIVATE kiln::tasks)
    list(APPEND programs test.${folder})
  endforeach()
  kiln_link_library(test.models sndfile sndfile.h)
  # Its models are written in ONNX's text form.
  target_link_libraries(test.onnx PRIVATE kiln::onnx ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
  target_compile_definitions(test.onnx PRIVATE KILN_PROGRAM="$<TARGET_FILE:kiln>")
  add_dependencies(test.onnx kiln)

  if(KILN_WITH_MPI)
    add_test(NAME test.mpi COMMAND test.library [mpi])
    set_tests_properties(test.mpi PROPERTIES RUN_SERIAL ON ENVIRONMENT KILN_MPIRUN=${MPIEXEC_EXECUTABLE} TIMEOUT 300)
  endif()

  if(KILN_WITH_LIBTORCH)
    add_subdirectory(simulated_cuda)
    file(GLOB sources CONFIGURE_DEPENDS simulated_cuda/*.cpp)
    add_executable(test.simulated_cuda ${sources})
    kiln_use_backend(test.simulated_cuda libtorch)
    target_link_libraries(test.simulated_cuda PRIVATE simulated_cuda)
    target_compile_definitions(test.simulated_cuda PRIVATE
      KILN_PROGRAM="$<TARGET_FILE:kiln>" KILN_SIMULATED_CUDA="$<TARGET_FILE:simulated_cuda>")
    add_dependencies(test.simulated_cuda kiln kiln_cli_libtorch)
    list(APPEND programs test.simulated_cuda)
    if(KILN_WITH_MPI)
      add_test(NAME test.simulated_cuda.mpi COMMAND test.simulated_cuda [mpi])
      set_tests_properties(test.simulated_cuda.mpi PROPERTIES
        RUN_SERIAL ON ENVIRONMENT KILN_MPIRUN=${MPIEXEC_EXECUTABLE} TIMEOUT 300)
    endif()
  endif()

  # Each must fail to compile, with these words in its first error.
  set(misuses RANK "wrong rank" BACKENDS "different backends" BACKWARD "needs_Autodiff" LOSS "different backends"
      EINSUM "one letter for each axis" TRAINER "template on its backend"
      MISSING_OP "Implements<B, kiln::op::Constant>" FIELD "make it an nn::Parameter"
      CONSTRUCTOR "make the arguments its first fields" ASSIGNMENT "write x.at" INCREMENT "write x.at"
      COMMA "comma" BRACES "without braces" MASK "needs_cast_to_Float" CAPTURE "pass it as an argument")
  while(misuses)
    list(POP_FRONT misuses name words)
    add_library(misuse.${name} OBJECT EXCLUDE_FROM_ALL misuse/misuse.cpp)
    kiln_use_backend(misuse.${name} ${backend})
    target_compile_definitions(misuse.${name} PRIVATE MISUSE_${name})
    target_compile_options(misuse.${name} PRIVATE $<IF:$<CXX_COMPILER_ID:GNU>,-fmax-errors=1,-ferror-limit=1>)
    set_target_properties(misuse.${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    add_test(NAME misuse.${name} COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target misuse.${name})
    set_tests_properties(misuse.${name} PROPERTIES PASS_REGULAR_EXPRESSION ${words} RESOURCE_LOCK build_folder)
  endwhile()

  add_test(NAME package COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DBACKEND=${backend}
           "-DFLAGS=${CMAKE_CXX_FLAGS}" -DCOMPILER=${CMAKE_CXX_COMPILER} -P ${CMAKE_CURRENT_SOURCE_DIR}/package/check.cmake)
  add_subdirectory(docs)
endif()

foreach(program IN LISTS programs)
  target_include_directories(${program} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${program} PRIVATE KILN_TEST_FILES="${CMAKE_CURRENT_SOURCE_DIR}/files")
  target_link_libraries(${program} PRIVATE kiln::models Catch2::Catch2WithMain)
  target_compile_options(${program} PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  set_target_properties(${program} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME ${program} COMMAND ${program} --rng-seed 1)
endforeach()

# Tests that run side by side would otherwise spin on each other's cores.
get_property(tests DIRECTORY PROPERTY TESTS)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
