// Memory between two pages that fault.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace support {

class Guarded {
 public:
  // At least that many bytes.
  explicit Guarded(size_t bytes) : bytes_((bytes / kPage + 1) * kPage) {
    void *memory = mmap(nullptr, bytes_ + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    begin_ = static_cast<uint8_t *>(memory) + kPage;
    protect(PROT_READ | PROT_WRITE);
  }
  ~Guarded() { munmap(begin_ - kPage, bytes_ + 2 * kPage); }
  Guarded(const Guarded &) = delete;
  Guarded &operator=(const Guarded &) = delete;

  uint8_t *begin() const { return begin_; }
  uint8_t *end() const { return begin_ + bytes_; }
  void protect(int access) const {
    if (mprotect(begin_, bytes_, access) != 0) throw std::bad_alloc();
  }

 private:
  static constexpr size_t kPage = 4096;
  size_t bytes_;
  uint8_t *begin_;
};

}  // namespace support
