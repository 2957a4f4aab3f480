#pragma once

#include <unistd.h>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/cuda/cuda.h"
#include "engine/distributed/sockets.h"
#include "tests/support/cli_fixture.h"

namespace dtengine::test {

/// Tests of up to three ranks. On GPUs, each rank needs its own.
class RanksFixture : public Cli {
 protected:
  void SetUp() override {  // NOLINT(readability-identifier-naming)
    if (test_device() == "cuda" && cuda::device_count() < 3) GTEST_SKIP() << "needs three GPUs";
  }

  static Arguments ranks(int count) { return {concat("distributed.processes=", count)}; }
};

/// The variables of one rank that is started by hand, with no launcher to supervise it.
inline Environment rank_variables(int rank, int size, int port) {
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", std::to_string(size)},
          {"MASTER_ADDR", "127.0.0.1"},
          {"MASTER_PORT", std::to_string(port)}};
}

/// Below the ports that the system hands out, one of which another test could be given in the meantime.
inline int free_port() {
  for (int port = 20000 + (getpid() % 9000);; ++port) {
    try {
      close(listen_on_loopback(port).socket);
      return port;
    } catch (const Error&) {
      if (port > 30000) throw;
    }
  }
}

}  // namespace dtengine::test
