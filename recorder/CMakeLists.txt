pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
pkg_check_modules(policy_format REQUIRED IMPORTED_TARGET tomlplusplus)

# What a client of a live run needs. The thin client links this and nothing of the store.
add_library(backtrail_client STATIC session/client.cc session/protocol.cc)
target_link_libraries(backtrail_client PUBLIC backtrail_base)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/recorder/(import/.*|sqlite/probe/.*|session/(client|protocol)\\.cc)$")
file(READ policy/example.toml example_policy)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS policy/example.toml)
configure_file(policy/example_text.cc.in ${PROJECT_BINARY_DIR}/generated/example_text.cc @ONLY)
add_library(backtrail_recorder STATIC ${sources} ${PROJECT_BINARY_DIR}/generated/example_text.cc)
target_link_libraries(backtrail_recorder
  PUBLIC backtrail_client backtrail_store backtrail_tools
  PRIVATE backtrail_import PkgConfig::re2 PkgConfig::seccomp PkgConfig::policy_format OpenSSL::SSL resolv)
backtrail_compile_in_batches(backtrail_recorder)

set_source_files_properties(session/session.cc PROPERTIES COMPILE_DEFINITIONS BACKTRAIL_VERSION="${PROJECT_VERSION}")

set(probe ${CMAKE_CURRENT_BINARY_DIR}/sqlite/probe/libsqlite_probe.so)
set_source_files_properties(sqlite/probe_offer.cc PROPERTIES
                            OBJECT_DEPENDS ${probe} COMPILE_DEFINITIONS BACKTRAIL_SQLITE_PROBE="${probe}")
add_dependencies(backtrail_recorder sqlite_probe backtrail-tool)

add_subdirectory(import)
add_subdirectory(sqlite/probe)
