# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Configuring and building a build folder. Needs common.sh.
# shellcheck shell=bash disable=SC2034,SC2154

# configure FOLDER [CMAKE_OPTION...]: a folder that exists keeps its generator.
configure() {
    local folder=$1 generator=()
    shift
    [[ -e $folder/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -S "$source_dir" -B "$folder" "${generator[@]}" --log-level=WARNING "$@"
}

# compile FOLDER
compile() {
    cmake --build "$1" --parallel "$(nproc)"
}

# What scripts/test builds and scripts/lint checks. Each target is one unit, which is far quicker
# from scratch.
checked_build=(-DNDV_BUILD_TESTS=ON -DNDV_WERROR=ON -DNDV_UNITY_TESTS=ON -DCMAKE_UNITY_BUILD=ON)
