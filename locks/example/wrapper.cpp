// Gives a C++ lock the C interface that gate.toml describes:
//
//     c++ -O2 -shared -fPIC -pthread wrapper.cpp -o libgate.so
//
// For another lock, change the header and the type, and drop the functions that it lacks.
#include <new>

#include "gate.hpp"

using lock_type = gate;

static_assert(sizeof(lock_type) <= 128 && alignof(lock_type) <= 64, "raise `size` and `align` in gate.toml");

extern "C" {
void wrapped_init(void *memory) { new (memory) lock_type; }
void wrapped_destroy(lock_type *lock) { lock->~lock_type(); }

void wrapped_lock(lock_type *lock) { lock->lock(); }
bool wrapped_try_lock(lock_type *lock) { return lock->try_lock(); }
void wrapped_unlock(lock_type *lock) { lock->unlock(); }

void wrapped_lock_shared(lock_type *lock) { lock->lock_shared(); }
bool wrapped_try_lock_shared(lock_type *lock) { return lock->try_lock_shared(); }
void wrapped_unlock_shared(lock_type *lock) { lock->unlock_shared(); }
}
