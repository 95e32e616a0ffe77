kiln_add_module(mpi_world src/world.cpp)
target_link_libraries(kiln_mpi_world PRIVATE kiln::core MPI::MPI_CXX)

kiln_add_component(mpi src/job.cpp)
target_link_libraries(kiln_mpi PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(kiln_mpi PRIVATE KILN_MPI_MODULE="$<TARGET_FILE_NAME:kiln_mpi_world>")
add_dependencies(kiln_mpi kiln_mpi_world)
