#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace redat::admin {

// The Fabric service of fabric.proto.
std::unique_ptr<grpc::Service> make_fabric_service();

}  // namespace redat::admin
