file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
kiln_add_component(tables ${sources})
target_link_libraries(kiln_tables PRIVATE ICU::i18n ICU::uc ICU::data)
