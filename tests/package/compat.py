"""Installs and removes redat-compat for real, on an overlay of this host that only the test sees."""

import os
import select
import shlex
import subprocess
import sys
import tempfile

DEADLINE_S = 120
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C", "DEBIAN_FRONTEND": "noninteractive"}
DEBIAN_LIBRARIES = f"/usr/lib/{sys.implementation._multiarch}"
DEBIAN_STOCK = "libdapl2 libdapl-dev dapl2-utils"
# Keeps the namespaces until its input closes.
OVERLAY = """mount -t tmpfs none "$0" && cd "$0" && mkdir upper work root &&
  mount -t overlay none -o lowerdir=/,upperdir=upper,workdir=work root && mount -t proc none root/proc &&
  mount --rbind /dev root/dev && mount -t tmpfs none root/dev/shm && mkdir root/packages &&
  mount --bind -o ro "$1" root/packages && ip link set lo up && echo ready && exec cat"""
OPEN = """import ctypes, sys
library, evd, ia = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()
major, minor = (2, 0) if "dat2" in sys.argv[1] else (1, 2)
sys.exit(library.dat_ia_openv(b"redat-shm", 8, ctypes.byref(evd), ctypes.byref(ia), major, minor, 0) != 0)"""


class Compat:
    """What holds for either kind of package. `packages` is their folder, and `libraries` the stock ones' place.

    Each test starts with redat-runtime, and the stock packages with their /etc/dat.conf.
    """

    def setUp(self):
        # The root of a user namespace may not change the host's files, even on an overlay.
        is_root = os.geteuid() == 0 == os.stat("/").st_uid
        if not is_root or subprocess.run(["unshare", "--mount", "--net", "true"], timeout=DEADLINE_S).returncode:
            self.skipTest("an overlay of the root needs root and namespaces")
        folder = self.enterContext(tempfile.TemporaryDirectory())
        holder = self.enterContext(subprocess.Popen(["unshare", "--mount", "--net", "sh", "-c", OVERLAY, folder, self.packages],
                                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT))
        self.addCleanup(holder.kill)
        self.assertTrue(select.select([holder.stdout], [], [], DEADLINE_S)[0])
        self.assertEqual(b"ready\n", holder.stdout.readline())
        self.maxDiff = None
        self.enter = ["nsenter", f"--target={holder.pid}", "--mount", "--net", "chroot", f"{folder}/root"]
        self.prepare()

    def sh(self, script, fails=False):
        result = subprocess.run([*self.enter, "sh", "-ec", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT, text=True, timeout=DEADLINE_S, env=ENVIRONMENT)
        self.assertEqual(fails, result.returncode != 0, f"{script}:\n{result.stdout}")
        return result.stdout

    def state(self):
        return self.sh(f"""ldconfig -p | grep -E 'libdat2?\\.|dapl|redat' || true
            dpkg-divert --list '*lib*da[tp]*'
            find {self.libraries} /etc /var/lib -maxdepth 2 \\( -name 'libdat[2.]*' -o -name '*libdapl*.so*' -o -name udapl \\
              -o -name '*redat*' -o -name 'dat.conf*' \\) -printf '%p %y %m %l\\n' -type f -exec cksum {{}} + | sort""")

    def expect_redat(self):
        # ldconfig must not undo the links.
        self.assertEqual("", self.sh("ldconfig"))
        names = "libdat2.so", "libdat2.so.2", "libdat.so", "libdat.so.1"
        self.sh("\n".join(f"python3 -c {shlex.quote(OPEN)} {folder}{name}"
                          for name in names for folder in ("", f"{self.libraries}/")))
        providers = self.sh(f"cd {self.libraries}; readlink -e libdaplofa.so.2 libdaploscm.so.2 libdaploucm.so.2")
        self.assertEqual(["/opt/redat/lib/libredat.so.2.0.0"] * 3, providers.split())
        self.assertIn("DAT_IB_RDMA_READ=TRUE", self.sh("dtestx -q -P redat-shm"))

    def test_beside_the_stock_packages(self):
        self.sh("echo '# edited' >>/etc/dat.conf")
        before, conf = self.state(), self.sh("cat /etc/dat.conf")
        self.assertIn("NOT_FOUND", self.sh("dtestx -q -P redat-shm || true"))
        for step in self.install, self.upgrade, self.reinstall_stock:
            step()
            self.expect_redat()
            self.assertEqual(conf, self.sh("cat /etc/dat.conf"))
        self.assertIn("NOT_FOUND", self.sh(f"LD_LIBRARY_PATH={self.libraries}/udapl dtestx -q -P redat-shm || true"))
        self.remove()
        self.assertEqual(before, self.state())

    def test_in_place_of_the_stock_packages(self):
        self.install()
        # The programs' package stays, so redat-compat must satisfy it.
        self.remove_stock_libraries()
        self.expect_redat()
        self.remove(force=True)
        self.assertEqual("", self.sh(f"cd {self.libraries}; ls -d libdat[2.]* libdapl* libredat* udapl 2>/dev/null || true"))

    def test_on_a_host_with_no_dat_conf(self):
        self.remove_stock_libraries(force=True)
        before = self.state()
        self.install()
        self.expect_redat()
        self.assertRegex(self.sh("REDAT_LOG=debug dtestx -q -P ofa-v2-ib0 || true"), '"ofa-v2-ib0" is served by "libredat')
        self.remove(force=True)
        self.assertEqual(before, self.state())

        self.install()
        self.sh("echo '# edited' >>/etc/dat.conf")
        self.upgrade()
        self.remove(force=True)
        self.assertTrue(self.sh("cat /etc/dat.conf").endswith("# edited\n"))

        self.sh("mkdir -p /etc/rdma; mv /etc/dat.conf /etc/rdma/")
        self.install()
        self.sh("test -f /etc/rdma/dat.conf; test ! -e /etc/dat.conf")

    def test_a_registry_by_itself_names_the_missing_provider(self):
        self.sh("mkdir /bound; cp /opt/redat/lib/libdat2.so.2 /bound/")
        for adapter in "ofa-v2-ib0", "redat-shm":
            output = self.sh(f"LD_LIBRARY_PATH=/bound dtestx -q -P {adapter} || true")
            self.assertEqual(1, output.count('redat: libredat.so.2 is missing: it is neither beside "/bound/libdat2.so.2"'), output)
        self.sh("cp /opt/redat/lib/libredat.so.2 /bound/")
        self.assertIn("DAT_IB_RDMA_READ=TRUE", self.sh("LD_LIBRARY_PATH=/bound dtestx -q -P redat-shm"))


class Deb(Compat):
    libraries = DEBIAN_LIBRARIES
    # The manual's index takes longer than all the rest.
    DPKG = "dpkg --no-triggers"

    def prepare(self):
        self.sh(f"{self.DPKG} --install /packages/redat-runtime_*.deb; ldconfig; cp /etc/dat.conf /stock.conf")

    def install(self):
        self.sh(f"{self.DPKG} --install /packages/redat-compat_*.deb")

    upgrade = install

    def reinstall_stock(self):
        """Repacks the installed library, whose files are set aside by now."""
        self.sh(f"""mkdir -p /stock/DEBIAN /stock/etc /stock{self.libraries}; cd /stock
            cp -a {self.libraries}/udapl/*.so.2* .{self.libraries}/
            cp /stock.conf etc/dat.conf
            echo /etc/dat.conf >DEBIAN/conffiles
            dpkg-query --status libdapl2 | grep -E '^(Package|Version|Architecture|Maintainer|Description):' >DEBIAN/control
            chmod 755 DEBIAN; dpkg-deb --build /stock /stock.deb; {self.DPKG} --force-confold --install /stock.deb""")

    def remove(self, force=False):
        self.sh(f"{self.DPKG} {'--force-depends' * force} --remove redat-compat; {self.DPKG} --purge redat-compat")

    def remove_stock_libraries(self, force=False):
        self.sh(f"{self.DPKG} {'--force-depends' * force} --purge libdapl-dev libdapl2; ldconfig")


class Rpm(Compat):
    """The stock RPMs are stand-ins, made of Debian's binaries."""

    libraries = "/usr/lib64"
    RPM = "rpm --dbpath /var/lib/rpm"
    SPEC = f"""Name: dapl
Version: 2.1.5
Release: 1
Summary: -
License: -
AutoReq: no
%define __os_install_post %{{nil}}
%define _build_id_links none
%description
%post -p /sbin/ldconfig
%postun -p /sbin/ldconfig
%install
mkdir -p %{{buildroot}}/usr/lib64 %{{buildroot}}/etc
cp -a {DEBIAN_LIBRARIES}/libdat2.so* {DEBIAN_LIBRARIES}/libdaplo*.so* %{{buildroot}}/usr/lib64/
chmod 755 %{{buildroot}}/usr/lib64/*.0.0
cp /etc/dat.conf %{{buildroot}}/etc/
%files
/usr/lib64/*.so.*
%config(noreplace) /etc/dat.conf
%package devel
Summary: -
AutoReq: no
Requires: dapl = 2.1.5-1
%description devel
%files devel
/usr/lib64/*.so
%package utils
Summary: -
Requires: dapl >= 2.0, libdat2.so.2()(64bit), libdat2.so.2(DAT_2.0)(64bit), libdaplofa.so.2()(64bit)
%description utils
%files utils
%package -n old-mpi
Summary: -
Requires: compat-dapl, libdat.so.1()(64bit)
%description -n old-mpi
%files -n old-mpi
%package -n base
Summary: -
Provides: /bin/sh, /sbin/ldconfig, coreutils
%description -n base
%files -n base
"""

    def prepare(self):
        self.sh(f"""echo {shlex.quote(self.SPEC)} >/dapl.spec
            rpmbuild -bb --define '_topdir /stock' /dapl.spec; mv /stock/RPMS/*/*.rpm /stock/
            cp /usr/bin/dtestx /usr/local/bin/; dpkg --no-triggers --purge {DEBIAN_STOCK}; mv /usr/local/bin/dtestx /usr/bin/
            echo /usr/lib64 >/etc/ld.so.conf.d/lib64.conf
            {self.RPM} --install /stock/base-*.rpm /stock/dapl-*.rpm
            {self.RPM} --install --nodeps /packages/redat-runtime-*.rpm; ldconfig""")

    def install(self):
        self.sh(f"{self.RPM} --install /packages/redat-compat-*.rpm; {self.RPM} --install --test /stock/old-mpi-*.rpm")

    def upgrade(self):
        self.sh(f"{self.RPM} --reinstall /packages/redat-compat-*.rpm")

    def reinstall_stock(self):
        self.sh(f"{self.RPM} --reinstall /stock/dapl-*.rpm")

    def remove(self, force=False):
        self.sh(f"{self.RPM} --erase {'--nodeps' * force} redat-compat")

    def remove_stock_libraries(self, force=False):
        self.sh(f"{self.RPM} --erase {'--nodeps' * force} dapl-devel dapl")
