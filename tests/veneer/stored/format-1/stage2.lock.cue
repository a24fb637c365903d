// Written by veneer. Do not edit: run `veneer lock` or `veneer release`.

format: 1
targets: "0.35.0": {
	vllm: "0.35.0"
	release: {
		image:  "127.0.0.1:5510/out"
		tag:    "0.35.0-poc-113bc47d4a83"
		digest: "sha256:113bc47d4a833478f31ff05389aa3756e7251de0eb01bd7878d17a732a222e97"
		ref:    "127.0.0.1:5510/out@sha256:113bc47d4a833478f31ff05389aa3756e7251de0eb01bd7878d17a732a222e97"
		tags: ["0.35.0-poc", "0.35.0-poc-113bc47d4a83"]
		commit: "3d943cf2e28a5092cabda24a9da7aeddfba1b7a4"
		signer: key: "sha256:45c1bb717499ae8d319d205defbcf5fc3adf88013abc45f53cd3b4198eef5c15"
		overlay: {
			name:    "gonka-poc"
			version: "0.1.0"
			digest:  "sha256:8754a03515a2de1b6b056d341c200cfb06a5202afcc9cf1930e60beb37a4861c"
		}
		base: {
			image:  "127.0.0.1:5510/base"
			digest: "sha256:7fda23f7150f9150ae8215a20c9a8d05e01aed036ff6525b9a1143660a23ed2e"
		}
		platforms: "linux/amd64": {
			digest:      "sha256:113bc47d4a833478f31ff05389aa3756e7251de0eb01bd7878d17a732a222e97"
			base_digest: "sha256:7fda23f7150f9150ae8215a20c9a8d05e01aed036ff6525b9a1143660a23ed2e"
			python:      "3.14"
			cuda:        "13.2.1"
		}
	}
}
