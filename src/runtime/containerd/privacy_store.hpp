#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <string>

#include "api.hpp"
#include "pulld/privacy/guard.hpp"
#include "pulld/runtime/private_images.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::runtime {

// Runs the privacy guard on containerd, where each mark is an empty lease.
class PrivacyStore final : public PrivateImages, private privacy::Store {
 public:
  PrivacyStore(boost::asio::io_context& io, Client& client, const Backend& backend);

  [[nodiscard]] privacy::Guard& guard() { return guard_; }
  void runtime_changed();

  [[nodiscard]] bool are_known() const override { return known_; }
  rpc::Cancel when_known(std::function<void()> known) override;
  void hide(std::string_view method, Instant asked_at, std::string& reply) const override;
  void note_removed(const std::string& image_id) override { guard_.note_removed(image_id); }
  [[nodiscard]] int exposed() const override { return guard_.exposed() + (known_ ? 0 : 1); }
  void when_at_rest(Duration patience, std::function<void()> done) override;

 private:
  using FoundOpen = std::function<void(std::optional<std::set<std::string>>)>;

  void list_images(std::function<void(std::optional<std::vector<privacy::Image>>)> done) override;
  void find_open(const std::vector<privacy::Image>& images, FoundOpen done) override;
  void remove_image(const std::string& id, std::function<void()> done) override;
  void write_mark(const privacy::Mark& mark, Done done) override;
  void erase_mark(const std::string& key, Done done) override;
  std::string new_key() override;
  [[nodiscard]] Instant now() const override { return Instant::clock::now(); }
  void wake_at(Instant when) override;

  void add_imported(std::vector<std::string> ids, std::set<std::string> open, FoundOpen done);
  void load_marks();
  void set_known();
  void report_rest();

  Client& client_;
  Containerd containerd_{client_};
  const Backend& backend_;
  privacy::Guard guard_{*this};
  Timer timer_;
  std::random_device random_;

  bool loading_ = false;
  bool loaded_ = false;
  int unanswered_loads_ = 0;
  Timer load_timer_;
  bool known_ = false;
  std::map<std::uint64_t, std::function<void()>> awaiting_marks_;
  std::uint64_t waits_begun_ = 0;

  std::function<void()> at_rest_;
  Timer rest_timer_;
};

}  // namespace pulld::runtime
