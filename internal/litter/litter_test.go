package litter

import (
	"strings"
	"testing"
)

func TestOnlyNamesThatNobodyWouldChooseAreLitter(t *testing.T) {
	for _, tt := range []struct {
		names            string
		litter, doubtful bool
	}{
		{litter: true, names: `.syncthing.a.conf.tmp ~syncthing~a.conf.tmp a.sync-conflict-20260102-030405-ABCDEF7.conf
			.a.conf.Xy12zQ .~tmp~ .rsync-partial .unison.a.conf.135e9060a2fd.unison.tmp .ansible_tmpk3_x9q2aa.conf
			a.conf.filepart a.conf.crdownload .com.google.Chrome.a1B2c3 sedAb12Cd a.conf___jb_tmp___ a.conf___jb_bak___
			.nfs000000000123456700000001 .nfs4A2B .fuse_hidden0000002a00000001`},
		{doubtful: true, names: `a.conf.part a.conf.tmp a.conf.tmp.1234 a.conf.download a.conf.1f2e3d4c.partial .a.conf.abcdef
			.hosts.Xy12zQ .env.sample .env.myProd .env.local.Backup .env.local.BACKUP .env.prod.usEast .app.conf.prodEU
			.app.conf.v2Prod sediments tmpk3_x9q2a .in.a.conf.`},
		{names: `a.conf .env .htaccess .nfsmount syncthing.conf sync-conflict.md tmpfiles.d a.template a.partition news.conf`},
	} {
		for name := range strings.FieldsSeq(tt.names) {
			if Is(name) != tt.litter || !tt.litter && MayBe(name) != tt.doubtful {
				t.Errorf("%s is litter: %t, and may be: %t", name, Is(name), MayBe(name))
			}
		}
	}
}
