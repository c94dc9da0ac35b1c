/* One end of a connection, built as a plugin once for each version of DAT. */
#if API == 1
#include <dat/udat.h>
#define VA_TYPE
#define REMOTE_ADDRESS target_address
#else
#include <dat2/udat.h>
#define VA_TYPE DAT_VA_TYPE_VA,
#define REMOTE_ADDRESS virtual_address
#endif
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition)
#define OK(call) REQUIRE((call) == DAT_SUCCESS)

enum { kPatience = 15000000, kSize = 100000 };

struct Card {
  DAT_CONN_QUAL qualifier;
  DAT_VADDR address;
  DAT_RMR_CONTEXT key;
};

static void require(int condition, const char* text) {
  if (condition) return;
  fprintf(stderr, "DAT %d: not true: %s\n", DAT_VERSION_MAJOR, text);
  _exit(1);
}

static DAT_EVENT_DATA expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  DAT_EVENT event;
  DAT_COUNT more;
  OK(dat_evd_wait(evd, kPatience, 1, &event, &more));
  REQUIRE(event.event_number == number);
  REQUIRE(number != DAT_DTO_COMPLETION_EVENT ||
          event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS);
  return event.event_data;
}

/* Each end writes to the other and then sends to it. They meet over `channel`. */
void talk(char* adapter, int channel, int serves) {
  static char memory[3][kSize]; /* to send, received, written */
  DAT_IA_HANDLE ia, pz, lmr, ep, psp, async = NULL, receives, requests, connections;
  DAT_IA_ATTR attributes;
  DAT_PROVIDER_ATTR provider;
  DAT_LMR_CONTEXT context;
  struct Card own = {0}, peer;
  const DAT_CONTEXT cookie = {0};
  OK(dat_ia_open(adapter, 8, &async, &ia));
  OK(dat_ia_query(ia, NULL, DAT_IA_ALL, &attributes, DAT_PROVIDER_FIELD_ALL, &provider));
  REQUIRE(provider.dapl_version_major == DAT_VERSION_MAJOR);
  OK(dat_pz_create(ia, &pz));
  OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){memory}, sizeof memory, pz,
                    DAT_MEM_PRIV_ALL_FLAG, VA_TYPE & lmr, &context, &own.key, NULL, &own.address));
  OK(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG, &receives));
  OK(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG, &requests));
  OK(dat_evd_create(ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &connections));
  OK(dat_ep_create(ia, pz, receives, requests, connections, NULL, &ep));
  OK(dat_psp_create_any(ia, &own.qualifier, connections, DAT_PSP_CONSUMER_FLAG, &psp));
  DAT_LMR_TRIPLET segment = {
      .lmr_context = context, .virtual_address = own.address + kSize, .segment_length = kSize};
  OK(dat_ep_post_recv(ep, 1, &segment, cookie, DAT_COMPLETION_DEFAULT_FLAG));
  REQUIRE(write(channel, &own, sizeof own) == sizeof own && read(channel, &peer, sizeof peer) == sizeof peer);
  if (serves) {
    OK(dat_cr_accept(expect(connections, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle, ep, 0,
                     NULL));
  } else {
    OK(dat_ep_connect(ep, attributes.ia_address_ptr, peer.qualifier, kPatience, 0, NULL, DAT_QOS_BEST_EFFORT,
                      DAT_CONNECT_DEFAULT_FLAG));
  }
  expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED);

  for (int i = 0; i < kSize; ++i) memory[0][i] = (char)(i % 101 + serves);
  segment.virtual_address = own.address;
  const DAT_RMR_TRIPLET target = {
      .rmr_context = peer.key, .REMOTE_ADDRESS = peer.address + 2 * kSize, .segment_length = kSize};
  OK(dat_ep_post_rdma_write(ep, 1, &segment, cookie, &target, DAT_COMPLETION_SUPPRESS_FLAG));
  OK(dat_ep_post_send(ep, 1, &segment, cookie, DAT_COMPLETION_DEFAULT_FLAG));
  REQUIRE(expect(receives, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data.transfered_length == kSize);
  for (int i = 0; i < kSize; ++i) REQUIRE(memory[1][i] == i % 101 + !serves && memory[2][i] == memory[1][i]);
  expect(requests, DAT_DTO_COMPLETION_EVENT);
  REQUIRE(write(channel, "", 1) == 1 && read(channel, &peer, 1) == 1);
  OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
}
