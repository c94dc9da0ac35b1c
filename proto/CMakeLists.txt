# redat_proto: the messages and gRPC stubs of every .proto file in this folder.
# Debian's protobuf has no CMake package. Newer ones do, and pkg-config takes minutes over their Abseil.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(Protobuf_FOUND)
  find_package(gRPC CONFIG REQUIRED GLOBAL)
  set(grpc gRPC::grpc++ protobuf::libprotobuf)
else()
  pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++ protobuf)
  set(grpc PkgConfig::GRPC)
endif()
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
set(generated)
foreach(proto IN LISTS protos)
  string(REGEX REPLACE "\\.proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${proto})
  set(outputs ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
  add_custom_command(OUTPUT ${outputs} DEPENDS ${proto}
    COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. --grpc_out=.
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${proto})
  list(APPEND generated ${outputs})
endforeach()

# gRPC serves health checks without their descriptors, which reflection needs.
find_path(GRPC_PROTOS grpc/health/v1/health.proto PATHS /usr/share/grpc-proto NO_CMAKE_FIND_ROOT_PATH REQUIRED)
set(outputs grpc/health/v1/health.pb.cc grpc/health/v1/health.pb.h)
add_custom_command(OUTPUT ${outputs} COMMAND ${PROTOC} -I ${GRPC_PROTOS} --cpp_out=. grpc/health/v1/health.proto)
list(APPEND generated ${outputs})

add_library(redat_proto STATIC ${generated})
target_include_directories(redat_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(redat_proto PUBLIC ${grpc})
# protoc gives the file-local tables of all messages the same names.
set_source_files_properties(${generated} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The stubs are slow to optimise, and run once a call.
list(FILTER generated INCLUDE REGEX "\\.grpc\\.pb\\.cc$")
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -O0)

install(DIRECTORY redat DESTINATION ${CMAKE_INSTALL_DATADIR}/redat/proto COMPONENT tools)
