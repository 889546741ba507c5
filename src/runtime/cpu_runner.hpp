// Runs a job on the CPU, in tiles that stay in the cache.
#pragma once

#include "core/secret.hpp"
#include "runtime/job.hpp"

namespace tensorkem {

struct StackWiper {
  bool shallow = false;

  ~StackWiper() { wipe_stack(shallow); }
};

// Returns the number of items that failed.
size_t run_on_cpu(Job& job, Target target, unsigned thread_limit);

// A first guess at the time that takes.
double guessed_cpu_seconds(const Job& job, Target target, unsigned thread_limit);

}  // namespace tensorkem
