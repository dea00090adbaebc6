#ENC[AES256_GCM,data:bpg=,iv:uDU36Mi4fa7JEFzAoT0ER2UmVuZPsA/TCPNNRb3MaqI=,tag:7M7Rk9YJ2YUWDoUNg9UX0g==,type:comment]
k: ENC[AES256_GCM,data:r+IN03PNslM=,iv:wMbFi/jJPTWc8TX1kVfmqxuY/l0zGBWcFie2YGgPv5g=,tag:P1Ye/xLSk87rDgYziFBtQw==,type:str]
l_unencrypted:
    - 1.5 # r
    - m: |
        t
    # d
    - []
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSB3WDZYaUpNM3FuYldmUitv
            SDk5d1lVeTlDNzFBZnZSM1NJRTJ0V3VsOGcwCnJpK0g1dVVGRDZveU1hcGhOMGV6
            R3FESWxlM1AxMlR4NFFvKzNxdUsxWkUKLS0tIGR5YXcrZUs1UDlRNnd1clpGZFcv
            bFlpdlprNUw4M3pkZ1NDc1JnVVpuMFUKnYWGgGdoDdSj13NJUFautUqSGTRIAHNm
            XHcghJLqdjBMP2Wk3pCeZ6Ke77c/Io69R8Sc3aEr6x9wXT/GtXZTrg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1zvkyg2lqzraa2lnjvqej32nkuu0ues2s82hzrye869xeexvn73equnujwj
    lastmodified: "2026-12-31T04:55:33Z"
    mac: ENC[AES256_GCM,data:9//r+tBx+5Sx/wiqZ3UZsDOpDOoqk1CGg9vIGxXSm9sY6IujR/52iqgrWI+pGJ8ObWZv3cOJd+cBw0WFQFRLBNbHN0LTtrzG+91BVWJ5zfhtTnA+jJlk+pdQrf1OJP5498mKeG1LLdR2XHBwT43MLTdpnNo9Vm1KstfZpQBxXYw=,iv:VXmKiP3keHuUVvgYajq8hIHquftQJLuUEU0uv0PB8pE=,tag:2Y4gIdFO2/9yC3U2t9TVag==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
