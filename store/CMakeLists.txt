find_package(CapnProto REQUIRED)
pkg_check_modules(libarchive REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET GLOBAL re2)
pkg_check_modules(libgit2 REQUIRED IMPORTED_TARGET GLOBAL libgit2)
pkg_check_modules(rocksdb REQUIRED IMPORTED_TARGET GLOBAL rocksdb)
pkg_check_modules(sqlite3 REQUIRED IMPORTED_TARGET GLOBAL sqlite3)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)

set(CAPNPC_SRC_PREFIX ${PROJECT_SOURCE_DIR})
set(CAPNPC_OUTPUT_DIR ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${CAPNPC_OUTPUT_DIR})
capnp_generate_cpp(schema_sources schema_headers schema.capnp service.capnp)

# format/ is what the service and its clients share.
file(GLOB format_sources CONFIGURE_DEPENDS format/*.cc)
add_library(backtrail_store_format STATIC ${format_sources} ${schema_sources})
target_include_directories(backtrail_store_format SYSTEM PRIVATE ${CAPNPC_OUTPUT_DIR})
target_link_libraries(backtrail_store_format PUBLIC backtrail_base
                      PRIVATE CapnProto::capnp OpenSSL::Crypto PkgConfig::zstd)
if(CapnProto_VERSION VERSION_LESS 0.10)
  target_compile_options(backtrail_store_format PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/format/old_capnp.h)
endif()

# Only the service links RocksDB, so no other command waits for it to load.
file(GLOB service_sources CONFIGURE_DEPENDS service/*.cc)
list(FILTER service_sources EXCLUDE REGEX "/main\\.cc$")
add_library(backtrail_service STATIC ${service_sources})
target_link_libraries(backtrail_service PUBLIC backtrail_store_format PkgConfig::rocksdb PRIVATE PkgConfig::zmq)
add_executable(backtrail-store service/main.cc)
target_link_libraries(backtrail-store PRIVATE backtrail_service)
set_target_properties(backtrail-store PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB client_sources CONFIGURE_DEPENDS *.cc bundle/*.cc checkpoints/*.cc remote/*.cc upkeep/*.cc writing/*.cc)
add_library(backtrail_store STATIC ${client_sources})
target_link_libraries(backtrail_store PUBLIC backtrail_store_format
                      PRIVATE PkgConfig::libarchive PkgConfig::libgit2 PkgConfig::re2 PkgConfig::zmq PkgConfig::zstd
                              PkgConfig::sqlite3 OpenSSL::Crypto Threads::Threads)
add_dependencies(backtrail_store backtrail-store)

backtrail_compile_in_batches(backtrail_store_format backtrail_service backtrail_store)
