/* An echo server and its client.
 *
 *   cc -o dat_echo echo.c $(pkg-config --cflags --libs dat2)
 *   ./dat_echo server redat-shm 7000 &
 *   ./dat_echo client redat-shm 7000 127.0.0.1 hello world
 *
 * The server serves one client and exits. */
#include <dat2/udat.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE_BYTES = 4096, QUEUE_LENGTH = 16, CONNECT_MICROSECONDS = 10000000 };

static DAT_IA_HANDLE ia;
static DAT_EVD_HANDLE sends, receives, connections;
static DAT_EP_HANDLE ep;
static DAT_LMR_CONTEXT key;
static struct {
  char in[MESSAGE_BYTES];
  char out[MESSAGE_BYTES];
} buffers;

static void fail(const char* what, const char* why) {
  fprintf(stderr, "dat_echo: %s: %s\n", what, why);
  exit(1);
}

static void check(DAT_RETURN status, const char* what) {
  const char* why;
  if (status == DAT_SUCCESS) return;
  dat_strerror(status, &why, NULL);
  fail(what, why);
}

static DAT_EVD_HANDLE make_evd(DAT_EVD_FLAGS streams) {
  DAT_EVD_HANDLE evd;
  check(dat_evd_create(ia, QUEUE_LENGTH, DAT_HANDLE_NULL, streams, &evd), "create an EVD");
  return evd;
}

static DAT_EVENT next_event(DAT_EVD_HANDLE evd) {
  DAT_EVENT event;
  DAT_COUNT remaining;
  check(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &remaining), "wait for an event");
  return event;
}

static void set_up(char* adapter) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_REGION_DESCRIPTION region = {.for_va = &buffers};
  DAT_PZ_HANDLE pz;
  DAT_LMR_HANDLE lmr;

  check(dat_ia_open(adapter, QUEUE_LENGTH, &async_evd, &ia), "open the adapter");
  check(dat_pz_create(ia, &pz), "create a protection zone");
  check(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof buffers, pz,
                       DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG, DAT_VA_TYPE_VA, &lmr,
                       &key, NULL, NULL, NULL),
        "register memory");
  sends = make_evd(DAT_EVD_DTO_FLAG);
  receives = make_evd(DAT_EVD_DTO_FLAG);
  connections = make_evd(DAT_EVD_CONNECTION_FLAG);
  check(dat_ep_create(ia, pz, receives, sends, connections, NULL, &ep), "create an endpoint");
}

static void post_receive(void) {
  DAT_LMR_TRIPLET segment = {(uintptr_t)buffers.in, MESSAGE_BYTES, key};
  DAT_DTO_COOKIE cookie = {NULL};
  check(dat_ep_post_recv(ep, 1, &segment, cookie, DAT_COMPLETION_DEFAULT_FLAG), "post a receive");
}

/* Returns the length of the message in buffers.in, or -1 if the connection has ended. */
static int await_message(void) {
  DAT_DTO_COMPLETION_EVENT_DATA done = next_event(receives).event_data.dto_completion_event_data;
  return done.status == DAT_DTO_SUCCESS ? (int)done.transfered_length : -1;
}

/* Sends from buffers.out, and waits until the buffer is free again. */
static void send_message(size_t length) {
  DAT_LMR_TRIPLET segment = {(uintptr_t)buffers.out, (DAT_SEG_LENGTH)length, key};
  DAT_DTO_COOKIE cookie = {NULL};
  check(dat_ep_post_send(ep, 1, &segment, cookie, DAT_COMPLETION_DEFAULT_FLAG), "post a send");
  next_event(sends); /* A failed send breaks the connection, which the next receive reports. */
}

static void expect(DAT_EVENT_NUMBER number, const char* otherwise) {
  if (next_event(connections).event_number != number) fail("connection", otherwise);
}

static void serve(DAT_CONN_QUAL qualifier) {
  DAT_EVD_HANDLE requests = make_evd(DAT_EVD_CR_FLAG);
  DAT_PSP_HANDLE psp;
  DAT_CR_HANDLE request;
  int length;

  if (qualifier == 0) {
    check(dat_psp_create_any(ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp), "listen");
  } else {
    check(dat_psp_create(ia, qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp), "listen");
  }
  printf("listening on qualifier %llu\n", (unsigned long long)qualifier);
  fflush(stdout);

  request = next_event(requests).event_data.cr_arrival_event_data.cr_handle;
  post_receive();
  check(dat_cr_accept(request, ep, 0, NULL), "accept");
  expect(DAT_CONNECTION_EVENT_ESTABLISHED, "the client gave up");
  while ((length = await_message()) >= 0) {
    memcpy(buffers.out, buffers.in, (size_t)length);
    post_receive();
    send_message((size_t)length);
  }
  expect(DAT_CONNECTION_EVENT_DISCONNECTED, "it broke");
}

static void ask(DAT_CONN_QUAL qualifier, const char* host, char** messages) {
  struct addrinfo* address;
  int error = getaddrinfo(host, NULL, NULL, &address);
  if (error != 0) fail("find the host", gai_strerror(error));
  check(dat_ep_connect(ep, address->ai_addr, qualifier, CONNECT_MICROSECONDS, 0, NULL, DAT_QOS_BEST_EFFORT,
                       DAT_CONNECT_DEFAULT_FLAG),
        "connect");
  freeaddrinfo(address);
  expect(DAT_CONNECTION_EVENT_ESTABLISHED, "no server accepted it");

  for (; *messages != NULL; ++messages) {
    size_t length = strlen(*messages);
    int echoed;
    if (length > MESSAGE_BYTES) fail("send", "a message is longer than 4096 bytes");
    memcpy(buffers.out, *messages, length);
    post_receive();
    send_message(length);
    if ((echoed = await_message()) < 0) fail("connection", "it ended before the echo");
    printf("%.*s\n", echoed, buffers.in);
  }
  check(dat_ep_disconnect(ep, DAT_CLOSE_GRACEFUL_FLAG), "disconnect");
  expect(DAT_CONNECTION_EVENT_DISCONNECTED, "it broke");
}

int main(int argc, char** argv) {
  const int server = argc == 4 && strcmp(argv[1], "server") == 0;
  const int client = argc >= 5 && strcmp(argv[1], "client") == 0;
  char* end = NULL;
  const DAT_CONN_QUAL qualifier = server || client ? strtoull(argv[3], &end, 10) : 0;
  if (end == NULL || *end != '\0') {
    fputs(
        "usage: dat_echo server ADAPTER QUALIFIER    (0 picks a free qualifier)\n"
        "       dat_echo client ADAPTER QUALIFIER HOST MESSAGE...\n",
        stderr);
    return 2;
  }
  set_up(argv[2]);
  if (server) {
    serve(qualifier);
  } else {
    ask(qualifier, argv[4], argv + 5);
  }
  /* An abrupt close frees every object that is left. */
  check(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), "close the adapter");
  return 0;
}
