#pragma once

#include <string>

#include "conf/options.h"
#include "dapl/runtime/handle.h"

namespace redat::dapl {

// What an adapter is opened with: the parameter fields of its dat.conf line.
struct Parameters {
  std::string device;
  unsigned port = 0;
  conf::Options options;
  bool stock_line = false;  // the program sees what the stock library showed it
};

// One adapter name that a registry has initialised. Never freed, since handles point at its table.
struct Provider {
  DAT_PROVIDER table{};
  std::string name;
  // The rest is under process_lock().
  DAT_PROVIDER_INFO info{};
  Parameters parameters;
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;  // the last one made; DAT_EVD_ASYNC_EXISTS means this
};

// Under process_lock(). Throws if the name was never initialised.
Provider& provider_named(const char* name);
// Under process_lock(). Those for the calling thread's open; see redat_provider_use().
Parameters parameters_to_open(const Provider& provider);

// Each file of entry points puts its own into the table.
void add_ia_calls(DAT_PROVIDER& table);
void add_event_calls(DAT_PROVIDER& table);
void add_memory_calls(DAT_PROVIDER& table);
void add_endpoint_calls(DAT_PROVIDER& table);
void add_connection_calls(DAT_PROVIDER& table);
void add_transfer_calls(DAT_PROVIDER& table);
void add_srq_calls(DAT_PROVIDER& table);
void add_extension_calls(DAT_PROVIDER& table);

}  // namespace redat::dapl
