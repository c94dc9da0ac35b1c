// A preloaded stand-in for an InfiniBand subnet of one port. The stock providers address datagrams by LID
// alone, which soft-RoCE refuses. Under this the port has a LID, and that LID leads to the port's own GID.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cerrno>

#undef ibv_query_port

namespace {

constexpr uint16_t kLid = 0x123;

template <typename Function>
Function* in_libibverbs(const char* name) {
  static void* const library = dlopen("libibverbs.so.1", RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(library, name));
}

decltype(verbs_context::query_port) drivers_query;

}  // namespace

// Callers of today's header go through the context, and others through the exported function.
ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* const context = in_libibverbs<decltype(ibv_open_device)>(__func__)(device);
  if (context == nullptr) return nullptr;
  drivers_query = verbs_get_ctx(context)->query_port;
  verbs_get_ctx(context)->query_port = [](ibv_context* own, uint8_t number, ibv_port_attr* port,
                                          size_t size) {
    const int error = drivers_query(own, number, port, size);
    port->lid = kLid;
    return error;
  };
  return context;
}

int ibv_query_port(ibv_context* context, uint8_t number, _compat_ibv_port_attr* port) {
  const int error = in_libibverbs<decltype(ibv_query_port)>(__func__)(context, number, port);
  reinterpret_cast<ibv_port_attr*>(port)->lid = kLid;
  return error;
}

ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* wanted) {
  if (wanted->dlid != kLid) {
    errno = EHOSTUNREACH;
    return nullptr;
  }
  ibv_ah_attr path = *wanted;
  path.is_global = 1;
  path.grh.hop_limit = 1;
  ibv_query_gid(domain->context, path.port_num, 0, &path.grh.dgid);
  return in_libibverbs<decltype(ibv_create_ah)>(__func__)(domain, &path);
}
