# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# ndv finds these relative to itself, on every architecture. Nothing links to them.
%global private_dir %{_exec_prefix}/lib/%{name}
%global __provides_exclude_from ^(%{private_dir}|%{_libdir}/ibacm)/

# Such links would be unversioned files in the library's package.
%global _build_id_links none

# The build is tested without link-time optimisation.
%global _lto_cflags %{nil}

%global about %{expand:
ndverbs is an RDMA device in software, for programs that use libibverbs and
librdmacm.}

Name:           ndverbs
Version:        0.1.0
Release:        1%{?dist}
Summary:        Software RDMA device: tools and embedded device
License:        GPL-2.0-only OR BSD-2-Clause
Group:          System Environment/Libraries
Packager:       The ndverbs developers <ndverbs@example.org>
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  cmake >= 3.22
BuildRequires:  gcc-c++
BuildRequires:  ninja-build
BuildRequires:  rdma-core-devel
BuildRequires:  cmake(CLI11)
BuildRequires:  cmake(fmt)
BuildRequires:  cmake(nlohmann_json)
BuildRequires:  libstdc++-static
BuildRequires:  pkgconfig(libdeflate)
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(libnl-route-3.0)
BuildRequires:  pkgconfig(librdmacm)
Requires:       %{name}-provider%{?_isa} = %{version}-%{release}

%description %{about}

This package contains ndv, which runs a program with a device that needs
neither root nor a kernel module, shows a device's state and injects faults.

%package provider
Summary:        Software RDMA device: libibverbs provider
Requires:       libibverbs%{?_isa} >= 36

%description provider %{about}

This package contains the plug-in through which libibverbs drives both the
kernel device and the embedded one. It fits rdma-core 36 to 65.

%package dkms
Summary:        Software RDMA device: kernel module source for DKMS
BuildArch:      noarch
Requires:       dkms
Requires(post): dkms
Requires(preun): dkms
Recommends:     %{name}-provider = %{version}-%{release}

%description dkms %{about}

This package contains the source of the kernel device, which DKMS builds for
each installed kernel from Linux 6.1 on that has its headers.

%package ibacm
Summary:        Software RDMA device: ibacm provider
Requires:       ibacm%{?_isa}
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description ibacm %{about}

This package contains the plug-in through which ibacm finds paths between the
embedded device's InfiniBand ports, without a subnet manager.

%package -n libndverbs-nd0
Summary:        C++ adapter library for RDMA devices

%description -n libndverbs-nd0
A C++20 interface in the manner of NetworkDirect, over libibverbs and
librdmacm. It comes with the software device ndverbs, and does not need it.

%package -n libndverbs-nd-devel
Summary:        C++ adapter library for RDMA devices: development files
Group:          Development/Libraries
Requires:       libndverbs-nd0%{?_isa} = %{version}-%{release}

%description -n libndverbs-nd-devel
The headers, CMake package, pkg-config file and examples of libndverbs-nd.

%prep
%setup -q

# Plain commands, since the CMake macros differ between distributions.
%build
%{?set_build_flags}
export LDFLAGS="$LDFLAGS -Wl,--hash-style=both"
cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCMAKE_INSTALL_LIBDIR=%{_lib} \
    -DCMAKE_INSTALL_DOCDIR=%{_docdir}/%{name} -DCMAKE_INSTALL_SO_NO_EXE=OFF \
    -DNDV_BUILD_TESTS=OFF -DNDV_SYSTEM_INSTALL=ON
cmake --build build --parallel %{_smp_build_ncpus}

# Where rpm makes packages of debugging information, it strips the files itself.
%install
DESTDIR=%{buildroot} cmake --install build %{!?_enable_debug_packages:--strip}

# A kernel without headers, or one that the module does not support, is no reason to fail.
%post dkms
dkms add -m %{name} -v %{version} --rpm_safe_upgrade || :
dkms install -m %{name} -v %{version} || :

%preun dkms
dkms remove -m %{name} -v %{version} --all --rpm_safe_upgrade || :

%post -n libndverbs-nd0 -p /sbin/ldconfig

%postun -n libndverbs-nd0 -p /sbin/ldconfig

%files
%{_bindir}/ndv
%{private_dir}/libndverbs-embedded.so
%{private_dir}/libndverbs-symbols.so
%{private_dir}/libndverbs-preload.so
%{_datadir}/bash-completion/
%{_mandir}/man1/ndv.1*
%doc %{_docdir}/%{name}/

%files provider
%license LICENSE LICENSES/*
%dir %{_sysconfdir}/libibverbs.d
%config(noreplace) %{_sysconfdir}/libibverbs.d/ndverbs.driver
%dir %{private_dir}
%{private_dir}/libndverbs-rdmav*.so
%{_libdir}/libibverbs/
%{_mandir}/man7/ndverbs.7*

%files dkms
%license LICENSE LICENSES/*
%{_usrsrc}/%{name}-%{version}/

%files ibacm
%{_libdir}/ibacm/

%files -n libndverbs-nd0
%doc LICENSE LICENSES/*
%{_libdir}/libndverbs-nd.so.*

%files -n libndverbs-nd-devel
%doc examples/*.cpp examples/*.sh examples/CMakeLists.txt
%{_includedir}/ndverbs/
%{_libdir}/cmake/ndverbs/
%{_libdir}/libndverbs-nd.so
%{_libdir}/pkgconfig/ndverbs-nd.pc

%changelog
* Fri Dec 25 2026 The ndverbs developers <ndverbs@example.org> - 0.1.0-1
- First release.
