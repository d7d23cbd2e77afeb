#pragma once

#include <string_view>

// The gRPC paths of CRI.
namespace pulld::runtime::methods {

inline constexpr std::string_view service = "/runtime.v1.ImageService/";

inline constexpr std::string_view image_fs_info = "/runtime.v1.ImageService/ImageFsInfo";
inline constexpr std::string_view image_status = "/runtime.v1.ImageService/ImageStatus";
inline constexpr std::string_view list_images = "/runtime.v1.ImageService/ListImages";
inline constexpr std::string_view pull_image = "/runtime.v1.ImageService/PullImage";
inline constexpr std::string_view remove_image = "/runtime.v1.ImageService/RemoveImage";
inline constexpr std::string_view stream_images = "/runtime.v1.ImageService/StreamImages";

inline constexpr std::string_view list_containers = "/runtime.v1.RuntimeService/ListContainers";
inline constexpr std::string_view version = "/runtime.v1.RuntimeService/Version";

}  // namespace pulld::runtime::methods
