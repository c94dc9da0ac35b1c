// An echo server for many clients at once, driven by Boost.Asio through a CNO's descriptor. DAT events share
// one thread with the loop's other work, which here is a wait for SIGINT or SIGTERM.
//
//   ./asio_echo_server redat-shm
//
// It prints the qualifier to give to the client in echo.c.
#include <utility>  // Boost 1.74's Asio needs it first

#include <dat2/udat.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

namespace {

constexpr DAT_COUNT kMaxClients = 256;

void check(DAT_RETURN status, const std::string& what) {
  if (status == DAT_SUCCESS) return;
  const char* why = nullptr;
  dat_strerror(status, &why, nullptr);
  throw std::runtime_error(what + ": " + why);
}

class Server {
 public:
  Server(boost::asio::io_context& loop, char* adapter) : cno_fd_(loop) {
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    check(dat_ia_open(adapter, 8, &async_evd, &ia), "open the adapter");
    ia_.reset(ia);
    check(dat_pz_create(ia, &pz_), "create a protection zone");

    DAT_FD fd = -1;
    check(dat_cno_fd_create(ia, &fd, &cno_), "create a CNO");
    cno_fd_.assign(dup(fd));  // Asio closes what it is given, and fd belongs to the CNO.
    check(dat_evd_create(ia, kMaxClients, cno_, DAT_EVD_CR_FLAG, &requests_), "create an EVD");
    // One EVD for both keeps each client's transfers in order with its disconnect.
    const auto streams = static_cast<DAT_EVD_FLAGS>(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
    check(dat_evd_create(ia, 4 * kMaxClients, cno_, streams, &traffic_), "create an EVD");

    DAT_CONN_QUAL qualifier = 0;
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    check(dat_psp_create_any(ia, &qualifier, requests_, DAT_PSP_CONSUMER_FLAG, &psp), "listen");
    std::cout << "listening on qualifier " << qualifier << std::endl;
    wait();
  }

 private:
  struct Client {
    std::array<char, 4096> buffer;
    DAT_LMR_HANDLE lmr;
    DAT_LMR_TRIPLET segment;
    bool echoing;
  };

  struct CloseIa {
    void operator()(DAT_IA_HANDLE ia) const { dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }
  };

  // Take the trigger first and drain afterwards: an event that comes in between then triggers the CNO again,
  // so no wake-up is lost. Triggers merge, so drain every EVD and not only the one that is named.
  void wait() {
    cno_fd_.async_wait(boost::asio::posix::descriptor_base::wait_read,
                       [this](boost::system::error_code error) {
                         if (error) throw boost::system::system_error(error);
                         DAT_EVD_HANDLE named = DAT_HANDLE_NULL;
                         const DAT_RETURN status = dat_cno_trigger(cno_, &named);
                         if (DAT_GET_TYPE(status) != DAT_QUEUE_EMPTY) check(status, "take the trigger");
                         for (DAT_EVD_HANDLE evd : {requests_, traffic_}) {
                           for (DAT_EVENT event; dat_evd_dequeue(evd, &event) == DAT_SUCCESS;) handle(event);
                         }
                         wait();
                       });
  }

  void handle(const DAT_EVENT& event) {
    switch (event.event_number) {
      case DAT_CONNECTION_REQUEST_EVENT:
        return accept(event.event_data.cr_arrival_event_data.cr_handle);
      case DAT_DTO_COMPLETION_EVENT:
        return advance(event.event_data.dto_completion_event_data);
      case DAT_CONNECTION_EVENT_ESTABLISHED:
        return;
      default:  // Every other connection event is the last for its endpoint.
        return drop(event.event_data.connect_event_data.ep_handle);
    }
  }

  void accept(DAT_CR_HANDLE request) {
    if (clients_.size() == kMaxClients) return check(dat_cr_reject(request, 0, nullptr), "reject");
    DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
    check(dat_ep_create(ia_.get(), pz_, traffic_, traffic_, traffic_, nullptr, &ep), "create an endpoint");
    Client& client = clients_[ep];
    const auto access =
        static_cast<DAT_MEM_PRIV_FLAGS>(DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
    check(dat_lmr_create(ia_.get(), DAT_MEM_TYPE_VIRTUAL, {client.buffer.data()}, client.buffer.size(), pz_,
                         access, DAT_VA_TYPE_VA, &client.lmr, &client.segment.lmr_context, nullptr, nullptr,
                         nullptr),
          "register memory");
    client.segment.virtual_address = reinterpret_cast<uintptr_t>(client.buffer.data());
    receive(ep, client);
    check(dat_cr_accept(request, ep, 0, nullptr), "accept");
  }

  // A client's one buffer is by turns received into and sent from.
  void advance(const DAT_DTO_COMPLETION_EVENT_DATA& done) {
    const auto found = clients_.find(done.ep_handle);
    if (done.status != DAT_DTO_SUCCESS || found == clients_.end()) return;
    Client& client = found->second;
    if (client.echoing) return receive(done.ep_handle, client);
    client.echoing = true;
    client.segment.segment_length = done.transfered_length;
    check(dat_ep_post_send(done.ep_handle, 1, &client.segment, {}, DAT_COMPLETION_DEFAULT_FLAG), "send");
  }

  static void receive(DAT_EP_HANDLE ep, Client& client) {
    client.echoing = false;
    client.segment.segment_length = sizeof client.buffer;
    check(dat_ep_post_recv(ep, 1, &client.segment, {}, DAT_COMPLETION_DEFAULT_FLAG), "receive");
  }

  void drop(DAT_EP_HANDLE ep) {
    check(dat_ep_free(ep), "free an endpoint");
    check(dat_lmr_free(clients_.at(ep).lmr), "free a region");
    clients_.erase(ep);
  }

  std::map<DAT_EP_HANDLE, Client> clients_;  // declared before the IA, so the buffers outlive it
  std::unique_ptr<void, CloseIa> ia_;
  DAT_PZ_HANDLE pz_ = DAT_HANDLE_NULL;
  DAT_CNO_HANDLE cno_ = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE requests_ = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE traffic_ = DAT_HANDLE_NULL;
  boost::asio::posix::stream_descriptor cno_fd_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: asio_echo_server ADAPTER\n";
    return 2;
  }
  boost::asio::io_context loop;
  boost::asio::signal_set signals(loop, SIGINT, SIGTERM);
  signals.async_wait([&](boost::system::error_code, int) { loop.stop(); });
  Server server(loop, argv[1]);
  loop.run();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "asio_echo_server: " << error.what() << '\n';
  return 1;
}
