// One connection request, rejected with private data: the path that none of Debian's programs takes.
// `reject_peer ADAPTER` is the server and `reject_peer ADAPTER ADDRESS` the client. Each prints what the
// other sent.
#include <arpa/inet.h>
#include <dat2/udat.h>
#include <stdio.h>
#include <stdlib.h>

enum { kQualifier = 15829, kTimeoutUs = 60 * 1000 * 1000 };

#define CHECK(call) check(call, #call)

static void check(DAT_RETURN status, const char* call) {
  if (status == DAT_SUCCESS) return;
  printf("error: %s gave 0x%x\n", call, status);
  exit(1);
}

static DAT_EVD_HANDLE create_evd(DAT_IA_HANDLE ia, DAT_EVD_FLAGS flags) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  CHECK(dat_evd_create(ia, 64, DAT_HANDLE_NULL, flags, &evd));
  return evd;
}

static DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  DAT_EVENT event;
  DAT_COUNT more = 0;
  CHECK(dat_evd_wait(evd, kTimeoutUs, 1, &event, &more));
  if (event.event_number != number) {
    printf("error: event 0x%x instead of 0x%x\n", event.event_number, number);
    exit(1);
  }
  return event;
}

// InfiniBand and RoCE pad private data with zeros, so the texts end at their terminator.
static void print_text(const char* label, DAT_COUNT size, const void* data) {
  printf("%s: %.*s\n", label, size, data ? (const char*)data : "");
}

static void serve(DAT_IA_HANDLE ia) {
  DAT_EVD_HANDLE requests = create_evd(ia, DAT_EVD_CR_FLAG);
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  CHECK(dat_psp_create(ia, kQualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp));
  puts("listening");

  DAT_EVENT event = expect_event(requests, DAT_CONNECTION_REQUEST_EVENT);
  DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
  DAT_CR_PARAM parameters;
  CHECK(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
  print_text("request", parameters.private_data_size, parameters.private_data);
  char answer[] = "no room at present";
  CHECK(dat_cr_reject(request, sizeof answer, answer));
}

static void call(DAT_IA_HANDLE ia, const char* address) {
  struct sockaddr_in server = {.sin_family = AF_INET, .sin_addr = {inet_addr(address)}};
  DAT_EVD_HANDLE transfers = create_evd(ia, DAT_EVD_DTO_FLAG);
  DAT_EVD_HANDLE connections = create_evd(ia, DAT_EVD_CONNECTION_FLAG);
  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
  CHECK(dat_pz_create(ia, &pz));
  CHECK(dat_ep_create(ia, pz, transfers, transfers, connections, NULL, &ep));

  char question[] = "may I come in";
  CHECK(dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)&server, kQualifier, kTimeoutUs, sizeof question, question,
                       DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
  DAT_CONNECTION_EVENT_DATA answer =
      expect_event(connections, DAT_CONNECTION_EVENT_PEER_REJECTED).event_data.connect_event_data;
  print_text("rejected by the peer", answer.private_data_size, answer.private_data);
}

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    fputs("usage: reject_peer ADAPTER [SERVER_ADDRESS]\n", stderr);
    return 2;
  }
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  CHECK(dat_ia_open(argv[1], 8, &async_evd, &ia));
  if (argc == 2) {
    serve(ia);
  } else {
    call(ia, argv[2]);
  }
  CHECK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
  return 0;
}
