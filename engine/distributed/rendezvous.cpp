// torchrun keeps its store across restarts, and its restart count can differ between machines, so neither
// tells this attempt's keys from stale ones. Instead each rank posts a fresh token, and rank 0 answers each
// token with its own, under which all further keys go.
#include "engine/distributed/rendezvous.h"

#include <spdlog/spdlog.h>

#include <condition_variable>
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

/// Says what it is waiting for, unless it is destroyed within a moment.
class WaitNotice {
 public:
  explicit WaitNotice(const Placement& placement) {
    if (placement.launcher == Placement::Launcher::kOwn) return;
    timer_ = std::jthread([placement](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, stop, std::chrono::seconds(1), [] { return false; });
      if (!stop.stop_requested()) spdlog::warn("{}", text_for(placement));
    });
  }

 private:
  static std::string text_for(const Placement& placement) {
    const std::string others = placement.size == 2 ? "rank 1" : concat("ranks 1 to ", placement.size - 1);
    const bool may_be_elsewhere =
        placement.is_one_machine() && placement.launcher == Placement::Launcher::kOther;
    return concat("rank ", placement.rank, " of ", placement.size, " is waiting for ",
                  placement.rank == 0 ? others : "rank 0", " at ", placement.host, ':', placement.port,
                  "; to run alone, ", placement.how_to_run_alone(),
                  may_be_elsewhere
                      ? ". If ranks are on other machines, set LOCAL_WORLD_SIZE to the number on this one"
                      : "");
  }

  std::jthread timer_;
};

/// The name of a Kubernetes service may only come to exist after its pods have started.
std::string await_address_towards(const std::string& host, std::chrono::milliseconds timeout) {
  for (const Stopwatch watch;; std::this_thread::sleep_for(std::chrono::milliseconds(500))) {
    try {
      return address_towards(host);
    } catch (const InputError&) {
      if (watch.seconds() > std::chrono::duration<double>(timeout).count()) throw;
    }
  }
}

/// Left to itself, the store listens on every interface. That is only needed if the others come by an address
/// that is not known here: Debian maps a host's own name to loopback, and a service's address is no pod's.
std::optional<int> socket_for_store(const Placement& placement, const std::string& own_address) {
  if (placement.listening_socket) return placement.listening_socket;
  const bool is_known =
      placement.is_one_machine() || (!is_loopback(own_address) && resolves_to(placement.host, own_address));
  return is_known ? std::optional(listen_on(own_address, placement.port).socket) : std::nullopt;
}

Store connect_to_store(const Placement& placement, const std::string& own_address,
                       std::chrono::milliseconds timeout) {
  c10d::TCPStoreOptions options{.port = static_cast<uint16_t>(placement.port),
                                .isServer = placement.rank == 0 && !placement.launcher_has_store,
                                .waitWorkers = false,
                                .timeout = timeout};
  if (options.isServer) options.masterListenFd = socket_for_store(placement, own_address);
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

Rendezvous meet_other_ranks(const Placement& placement, std::chrono::milliseconds timeout) {
  const WaitNotice notice(placement);
  std::string address =
      placement.is_one_machine() ? "127.0.0.1" : await_address_towards(placement.host, timeout);
  const Store store = connect_to_store(placement, address, timeout);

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
