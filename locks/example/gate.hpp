// A header-only reader-writer lock that prefers writers. It stands for your own.
#pragma once

#include <condition_variable>
#include <mutex>

class alignas(64) gate {
public:
    void lock() {
        std::unique_lock<std::mutex> hold(mutex_);
        ++waiting_writers_;
        changed_.wait(hold, [this] { return is_free(); });
        --waiting_writers_;
        has_writer_ = true;
    }

    bool try_lock() {
        std::lock_guard<std::mutex> hold(mutex_);
        if (!is_free()) return false;
        has_writer_ = true;
        return true;
    }

    // Both unlocks notify under the mutex: once that is released, the next holder may destroy the gate.
    void unlock() {
        std::lock_guard<std::mutex> hold(mutex_);
        has_writer_ = false;
        changed_.notify_all();
    }

    void lock_shared() {
        std::unique_lock<std::mutex> hold(mutex_);
        changed_.wait(hold, [this] { return admits_readers(); });
        ++readers_;
    }

    bool try_lock_shared() {
        std::lock_guard<std::mutex> hold(mutex_);
        if (!admits_readers()) return false;
        ++readers_;
        return true;
    }

    void unlock_shared() {
        std::lock_guard<std::mutex> hold(mutex_);
        if (--readers_ == 0) changed_.notify_all();
    }

private:
    bool is_free() const { return !has_writer_ && readers_ == 0; }
    bool admits_readers() const { return !has_writer_ && waiting_writers_ == 0; }

    std::mutex mutex_;
    std::condition_variable changed_;
    unsigned readers_ = 0;
    unsigned waiting_writers_ = 0;
    bool has_writer_ = false;
};
