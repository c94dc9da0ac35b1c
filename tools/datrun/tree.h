#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/dat_objects.h"
#include "tools/datrun/admission.h"
#include "tools/datrun/event_loop.h"
#include "tools/datrun/layout.h"
#include "tools/datrun/settings.h"
#include "tools/datrun/tree_link.h"
#include "tools/datrun/wire.h"

namespace redat::datrun {

// This host's connections to its parent and its children. It knows nothing of what the messages mean.
class Tree {
 public:
  // Called from the loop.
  class Observer {
   public:
    virtual void on_message(size_t host, Message message) = 0;
    // A neighbour is lost, or never came.
    virtual void on_tree_failure(const std::string& reason) = 0;
    // A connection was made or ended, or a message was delivered.
    virtual void on_tree_progress() = 0;
    virtual void on_tree_notice(const std::string& text) = 0;

   protected:
    ~Observer() = default;
  };

  // Starts to listen for the children and to connect to the parent.
  Tree(EventLoop& loop, const Layout& layout, size_t self, const TreeSettings& settings, Observer& observer);

  // Whether every neighbour is connected.
  bool complete() const;
  // Whether everything sent has arrived, or never can.
  bool delivered() const;

  // Does nothing if that neighbour is not connected.
  void send(size_t host, const Message& message);

 private:
  using Links = std::map<size_t, TreeLink>;

  DAT_CONN_QUAL qualifier(size_t host) const;
  void listen();
  void connect();
  void report_refusal(const std::string& peer, const std::string& why);
  void report_strangers();
  void give_up_joining();

  void drain();
  void drain_transfers();
  void deliver(Links::iterator link);
  void on_request(DAT_CR_HANDLE request);
  void on_connection(const DAT_EVENT& event);
  void on_answer(Links::iterator link, const DAT_EVENT& event);
  void lose(Links::iterator link, const std::string& how);
  Links::iterator find(DAT_EP_HANDLE endpoint);

  EventLoop& loop_;
  const Layout& layout_;
  const size_t self_;
  const TreeSettings& settings_;
  Observer& observer_;
  const std::optional<size_t> parent_;
  const std::vector<size_t> children_;
  const Admission admission_;
  tools::Address parents_address_;
  std::string last_attempt_ = "no answer";
  size_t refusals_ = 0;
  DAT_UINT64 next_refusal_ = 0;  // two places in the provider's list of failures
  DAT_UINT64 next_failure_ = 0;
  bool joining_ = true;

  tools::Adapter adapter_;
  tools::Handle<dat_cno_free> notifier_;
  DAT_FD notifier_fd_ = -1;  // the CNO's own
  tools::Evd requests_;
  tools::Evd connections_;
  tools::Evd transfers_;
  tools::Handle<dat_psp_free> listener_;
  Links links_;
};

}  // namespace redat::datrun
