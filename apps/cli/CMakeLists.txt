add_executable(kiln bench.cpp commands.cpp engines.cpp graphs.cpp main.cpp predict.cpp train.cpp trained_model.cpp)
target_link_libraries(kiln PRIVATE kiln_models kiln::vision CLI11::CLI11)
target_compile_definitions(kiln PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# Nothing in these is hot, and they are slow to optimise fully.
set_source_files_properties(main.cpp graphs.cpp per_backend/run_graph.cpp PROPERTIES COMPILE_OPTIONS -O1)

foreach(backend IN LISTS KILN_BACKENDS)
  add_library(kiln_cli_${backend} OBJECT per_backend/classifier.cpp per_backend/run_graph.cpp)
  kiln_use_backend(kiln_cli_${backend} ${backend})
  target_link_libraries(kiln_cli_${backend} PRIVATE kiln_models)
  string(TOUPPER ${backend} capitals)
  set_property(SOURCE engines.cpp APPEND PROPERTY COMPILE_DEFINITIONS KILN_HAS_${capitals})
  target_link_libraries(kiln PRIVATE kiln_cli_${backend} kiln::${backend})
endforeach()

if(KILN_WITH_MPI)
  set_property(SOURCE train.cpp APPEND PROPERTY COMPILE_DEFINITIONS KILN_HAS_MPI)
  target_link_libraries(kiln PRIVATE kiln::mpi)
endif()

set_target_properties(kiln PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR} INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kiln)
