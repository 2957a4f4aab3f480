// torchrun keeps its store across restarts, and its restart count can differ between machines, so neither
// tells this attempt's keys from stale ones. Instead each rank posts a fresh token, and rank 0 answers each
// token with its own, under which all further keys go.
#include "engine/distributed/rendezvous.h"

#include <random>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/distributed/sockets.h"
#include "engine/util/stopwatch.h"

namespace dtengine {
namespace {

using Store = c10::intrusive_ptr<c10d::Store>;

Store connect_to_store(const Placement& placement, std::chrono::milliseconds timeout) {
  c10d::TCPStoreOptions options{.port = static_cast<uint16_t>(placement.port),
                                .isServer = placement.rank == 0 && !placement.launcher_has_store,
                                .waitWorkers = false,
                                .timeout = timeout};
  if (options.isServer &&
      placement.is_one_machine()) {  // Left to itself, it would listen on every interface.
    options.masterListenFd =
        placement.listening_socket ? *placement.listening_socket : listen_on_loopback(placement.port).socket;
  }
  try {
    return c10::make_intrusive<c10d::PrefixStore>(
        "dtengine", c10::make_intrusive<c10d::TCPStore>(placement.host, options));
  } catch (...) {
    rethrow_with_context(concat("cannot ", options.isServer ? "listen" : "reach rank 0", " at ",
                                placement.host, ':', placement.port,
                                " (MASTER_ADDR and MASTER_PORT choose the place)"));
  }
}

std::string new_token() {
  std::random_device entropy;
  return concat(std::hex, entropy(), '-', entropy());
}

std::string greeting_key(int rank) {
  return concat("greeting/", rank);
}

std::string address_key(const std::string& session, int rank) {
  return concat(session, "/address/", rank);
}

void await_everyone(const Store& store, const std::string& session, int size,
                    std::chrono::milliseconds timeout) {
  const double seconds = std::chrono::duration<double>(timeout).count();
  for (const Stopwatch watch;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    std::vector<std::string> missing;
    for (int rank = 1; rank < size; ++rank) {
      if (store->check({address_key(session, rank)})) continue;
      missing.push_back(std::to_string(rank));
      if (store->check({greeting_key(rank)}))
        store->set("answer/" + store->get_to_str(greeting_key(rank)), session);
    }
    if (missing.empty()) return;
    if (watch.seconds() > seconds) {
      throw Error(concat("rank ", join(missing), " of ", size, " did not join within ", seconds,
                         " seconds (distributed.timeout); look at its own output"));
    }
  }
}

}  // namespace

Meeting meet_other_ranks(const Placement& placement, std::chrono::milliseconds timeout) {
  std::string address = placement.is_one_machine() ? "127.0.0.1" : address_towards(placement.host);
  const Store store = connect_to_store(placement, timeout);

  std::string session = new_token();
  if (placement.rank != 0) {
    store->set(greeting_key(placement.rank), session);
    session = store->get_to_str("answer/" + session);
  }
  store->set(address_key(session, placement.rank), address);
  if (placement.rank == 0) await_everyone(store, session, placement.size, timeout);

  // On rank 0's machine its own name often resolves to loopback, which other machines cannot reach.
  for (int rank = 0; rank < placement.size && is_loopback(address) && !placement.is_one_machine(); ++rank) {
    address = address_towards(store->get_to_str(address_key(session, rank)));
  }
  return {.store = c10::make_intrusive<c10d::PrefixStore>(session, store), .address = address};
}

}  // namespace dtengine
