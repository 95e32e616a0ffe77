kiln_add_component(c src/arrays.cpp src/calls.cpp src/models.cpp src/plans.cpp src/program.cpp src/running.cpp
  src/training.cpp)
target_link_libraries(kiln_c PRIVATE kiln::autodiff kiln::cpu kiln::pt2 kiln::realtime kiln::zip)
# This only chooses ops. The time goes into the backend's kernels.
target_compile_options(kiln_c PRIVATE -O1)
# By itself, so that a static program without a plan leaves kiln::realtime out.
set_source_files_properties(src/plans.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(KILN_WITH_FORMATS)
  target_sources(kiln_c PRIVATE src/any_model.cpp)
  target_link_libraries(kiln_c PRIVATE kiln::pretrained)
  target_compile_definitions(kiln_c PRIVATE KILN_WITH_FORMATS)
endif()

if(NOT KILN_STATIC)
  target_link_options(kiln_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  file(RELATIVE_PATH up /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
  configure_file(kiln.pc.in kiln.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
