#!/usr/bin/env bash
# Makes .venv, with maci2_ros installed in it, and .venv/setup.sh, which puts it on ROS's paths.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=$PWD/.venv
pip=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check)

if [ -n "${ROS_DISTRO:-}" ]; then
    ros=$ROS_DISTRO
    python=$(head -n 1 "$(command -v ros2)" | sed 's/^#! *//')  # The interpreter that ROS was built for.
    options=(--system-site-packages)
else
    ros=wheels
    python=$(command -v "python$(cat .python-version)" || true)
    options=()
    if [ -z "$python" ] || [ "$(uname -sm)" != "Linux x86_64" ]; then
        echo "Source a ROS 2 installation first: its wheels need python$(cat .python-version) on x86-64 Linux." >&2
        exit 2
    fi
fi
version=$($python -c 'import sysconfig; print(sysconfig.get_python_version())')
if [ -f "$venv/made-for" ] && { [ "$(cat "$venv/made-for")" != "$ros" ] || [ ! -d "$venv/lib/python$version" ]; }; then
    echo ".venv was not made for this shell's ROS ($ros, on Python $version). Remove .venv to change." >&2
    exit 2
fi
$python -m venv "${options[@]}" "$venv"
echo "$ros" > "$venv/made-for"

if [ "$ros" = wheels ]; then
    echo 'setuptools<80' > "$venv/constraints.txt"  # colcon's limit.
    "${pip[@]}" -r requirements/ros-wheels.txt
    # The wheels' CMake files name the include folders of the machine that built them.
    includes=$("$venv/bin/python" -c 'import numpy, sysconfig; print(sysconfig.get_path("include"), numpy.get_include(), sep=";")')
    sed -i "s|\"/opt/python/[^\"]*\"|\"$includes\"|" "$venv"/share/*/cmake/*rosidl_generator_pyExport.cmake
else
    # ROS's compiled modules need the NumPy that they were built with.
    $python -c 'import numpy; print(f"numpy=={numpy.__version__}")' > "$venv/constraints.txt"
fi

cat > "$venv/setup.sh" <<END
export PATH="$venv/bin:\$PATH"
export AMENT_PREFIX_PATH="$venv\${AMENT_PREFIX_PATH:+:\$AMENT_PREFIX_PATH}"
export CMAKE_PREFIX_PATH="$venv\${CMAKE_PREFIX_PATH:+:\$CMAKE_PREFIX_PATH}"
export LD_LIBRARY_PATH="$venv/lib\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
export PYTHONPATH="$venv/interfaces:$PWD\${PYTHONPATH:+:\$PYTHONPATH}"
END
# ROS's own tools run outside the venv. Show them the messages and our source, and nothing else.
mkdir -p "$venv/interfaces"
ln -sfn "$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/maci2_interfaces" "$venv/interfaces/maci2_interfaces"
. "$venv/setup.sh"
"${pip[@]}" 'pip>=26.2'
"${pip[@]}" --constraint "$venv/constraints.txt" --only-deps '.[build]'
python -m maci2_ros.compiled.build  # pip would do it, but hide the progress.
"${pip[@]}" --constraint "$venv/constraints.txt" --editable .
python -W ignore setup.py --quiet install_data --install-dir "$venv" > "$venv/messages.log"  # Editable installs skip it.
