exports_files(
    ["setup.sh"],
    visibility = ["//tests:__subpackages__"],
)
