apiVersion: v1
kind: Secret
metadata:
    name: s
stringData:
    #ENC[AES256_GCM,data:MAA=,iv:Z97mUETd/g12NKwqTo/HRlEVxiEyIbXG/bl0QtxF4RA=,tag:qzFnqI8mLpWXhr1cPaAbPw==,type:comment]
    k: ENC[AES256_GCM,data:F0QnieM/Ltg=,iv:yhWjKTHKrB4/vVpvyiCcwXx/33P0lEJagm/0/nCC/Yw=,tag:p6wEJHyrr6XsMTYmjyblyw==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBQaEpKL01HWG5OZ0tqdzJL
            UmdHRDcxZ3I3S2lCakVwNG1xd0xNRm9vN1NjCldGNGlTekFOWGFnMDJoSFh5cWlS
            NWhXejJZeFc3SzUwMHdJSm9CUFdCalUKLS0tIGFEKzNnOXZxRm5IbDVtT1M4RlVM
            dnZyU3dGbnVUUTBheGxOdGVBQWpaNU0KW+R8tZa8pVRI5h4ErupRMe1mxG3TiZHz
            RSAEDCvHq1Ogb6XIyTbAaPldXXvKoL83GqcfczDqClXk/xIYjtZtkg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1zvkyg2lqzraa2lnjvqej32nkuu0ues2s82hzrye869xeexvn73equnujwj
    encrypted_regex: ^stringData$
    lastmodified: "2026-12-31T04:55:33Z"
    mac: ENC[AES256_GCM,data:IWhzZgVJ543ilM4QWyJyYozZ8ucEMcNyEtPYe60HwwJNLchrexCSvB295sikKBRmCVYlZumJGK+pnc33DCQ8TmVpVs42//yZS66gGgKYJ1fH69VkURhalDZIU3bg3RL0maEZ1yL1nqUlvHQEyp5FsTE29+BtuOw1LZdIH70A0E0=,iv:3ieI7nEsaAgNo6BK3pM/H/UBs1YyWRPz5f+J15hufMo=,tag:+eMJ50jqCc4mrifct84klA==,type:str]
    version: 3.13.1
